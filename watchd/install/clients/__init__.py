"""The MCP clients that ``ccwatch install`` registers with, and what each needs in which file.

The command line imports this package for its choices, so it loads no decoder.
"""

from watchd.install.clients.base import McpClient
from watchd.install.clients.claude import ClaudeCodeClient, ClaudeDesktopClient
from watchd.install.clients.codex import CodexClient
from watchd.install.clients.copilot import CopilotClient
from watchd.install.clients.editors import CursorClient, VsCodeClient
from watchd.install.clients.gemini import GeminiClient
from watchd.install.clients.opencode import OpenCodeClient
from watchd.install.clients.pi import PiClient

_KINDS = (
    ClaudeCodeClient,
    CodexClient,
    CopilotClient,
    GeminiClient,
    OpenCodeClient,
    PiClient,
    CursorClient,
    VsCodeClient,
    ClaudeDesktopClient,
)
MCP_CLIENTS: dict[str, type[McpClient]] = {kind.name: kind for kind in _KINDS}
