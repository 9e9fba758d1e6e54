"""A running OpenCode: who has a session, what it may do, and how to prompt it."""
