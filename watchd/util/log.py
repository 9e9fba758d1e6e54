"""The one logger. It is silent unless the process gives it somewhere to write."""

import logging

log = logging.getLogger("ccwatch")
log.addHandler(logging.NullHandler())  # Or Python would print its warnings in a command's output.
