"""Saved sessions: keeping their files, putting them back or elsewhere, and resuming."""
