"""For agents that keep one session in several stores, of which the best at hand is read."""
