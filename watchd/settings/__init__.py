"""Where ccwatch keeps its state, and what config.toml says. Standard library only."""
