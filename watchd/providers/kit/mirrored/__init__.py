"""For agents that keep one session in several copies, of which the best at hand is read."""
