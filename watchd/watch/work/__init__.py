"""The condition `done`: where a piece of work begins and ends."""
