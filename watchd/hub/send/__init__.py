"""What this machine sends to its hub."""
