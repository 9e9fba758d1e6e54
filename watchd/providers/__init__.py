"""One package per agent: its files, its records, and who is alive. Nothing else names an agent."""
