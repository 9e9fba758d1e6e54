"""The process that shares the work: its lock, its socket and its chores."""
