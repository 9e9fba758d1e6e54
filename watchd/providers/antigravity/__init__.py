"""Antigravity's CLI, IDE and desktop app. specs/antigravity.md gives the format."""
