"""How a program reaches the engine: through the daemon, or else in its own process."""
