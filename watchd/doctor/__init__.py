"""Looking over the whole set-up. It changes nothing, and needs nothing to be in order."""
