"""The commands that search, read and save sessions."""
