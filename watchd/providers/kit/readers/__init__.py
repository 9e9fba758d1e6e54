"""Getting records out of an agent's files: logs that grow, databases and rewritten documents."""
