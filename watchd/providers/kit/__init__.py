"""The parts from which providers are built."""
