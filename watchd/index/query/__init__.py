"""Searching and reading the index."""
