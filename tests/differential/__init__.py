"""Holds `done` to the real agents' own account of their work. See docs/differential.md."""
