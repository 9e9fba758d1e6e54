"""What ccwatch keeps in SQLite."""
