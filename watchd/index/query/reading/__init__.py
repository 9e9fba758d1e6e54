"""Reading a session from the index. transcript.py makes the pages, with the help of the others."""
