"""The operations that look after the index and the hub."""
