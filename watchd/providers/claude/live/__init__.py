"""What a running Claude Code shows beside its transcript, and how it is prompted."""
