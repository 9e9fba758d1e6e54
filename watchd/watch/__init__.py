"""Cursors, the sources that they read, and waiting on them."""
