"""Sessions, ids and commands in the form in which results and faces show them."""
