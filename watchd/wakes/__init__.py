"""Prompting a session when its cursor has something to return, so that it can wait for free."""
