"""What a running Codex shows beside its rollout, and how it is prompted."""
