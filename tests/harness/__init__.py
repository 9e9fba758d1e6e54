"""What tests and benchmarks share: a throw-away home, stand-ins for agents, an MCP client."""

from harness.actors import ClaudeActor, CodexActor
from harness.box import Box, Command, until
from harness.mcp import McpClient

__all__ = ["Box", "ClaudeActor", "CodexActor", "Command", "McpClient", "until"]
