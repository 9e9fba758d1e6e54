"""Connections to the hub's database: a pool for statements, and one that listens for NOTIFY."""
