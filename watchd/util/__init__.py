"""Small helpers that know nothing of agents. Thin clients import some, so each imports little."""
