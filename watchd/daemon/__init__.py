"""The process that does the work for all clients of one state folder.

``server`` takes the lock, runs the service with its background tasks, and accepts clients.
``connection`` speaks the protocol with one of them. ``installation`` and ``supervision`` see to it
that an upgrade leaves no old process behind.
"""
