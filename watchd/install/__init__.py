"""Registering ccwatch with the programs that host it, and taking that back.

All of it acts in the calling process, with that process's rights, and never in the daemon.
"""
