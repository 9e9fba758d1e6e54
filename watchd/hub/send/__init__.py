"""Sending this machine's sessions to the hub.

``Outbox`` runs two senders. ``Publisher`` starts a ``SessionSender`` for each session that changes,
which stores its events and status. ``ProseSender`` copies messages from the index. Neither keeps a
queue: the hub records how far each session has been sent, and a failed sender starts from there.
"""
