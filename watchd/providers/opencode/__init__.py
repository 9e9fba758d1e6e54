"""OpenCode, which keeps every session in one SQLite database."""
