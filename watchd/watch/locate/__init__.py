"""Finding a session that is known only by its process, its directory or its future id."""
