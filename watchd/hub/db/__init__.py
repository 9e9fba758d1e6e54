"""Connections to the hub's database, and its schema."""
