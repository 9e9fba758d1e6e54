"""Cursor's editor agent and its CLI. specs/cursor-agent.md gives the format."""
