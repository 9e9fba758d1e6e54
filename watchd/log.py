"""The one logger. Only a process that opens the daemon's log has anywhere to write."""

import logging

log = logging.getLogger("ccwatch")
log.addHandler(logging.NullHandler())  # Or Python would print its warnings in a command's output.
