"""What agents use: the MCP tools, and the relay that carries them over stdio."""
