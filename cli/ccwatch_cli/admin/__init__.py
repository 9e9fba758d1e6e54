"""The commands that set ccwatch up and run its servers."""
