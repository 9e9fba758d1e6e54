"""Small helpers that know nothing of agents. Standard library only, but for `batching`."""
