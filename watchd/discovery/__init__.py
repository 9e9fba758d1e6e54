"""Which agents are on this machine, and which of their sessions have changed."""
