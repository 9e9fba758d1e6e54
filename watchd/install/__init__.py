"""Registering ccwatch with the MCP clients that start it, and taking that back.

Each class in ``clients`` declares the settings that it needs. ``plan`` works out the edits in
memory, and ``installer`` saves them. ``receipts`` records what was written, so that uninstalling
takes back no more. All of it acts in the calling process, with its rights, and never in the daemon.
"""
