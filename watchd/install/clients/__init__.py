"""The programs that ``ccwatch install`` registers with, and what each needs in which file.

The command line imports this module for its choices, so it loads no decoder.
"""

from watchd.install.clients.base import McpClient
from watchd.install.clients.claude import ClaudeCode, ClaudeDesktop
from watchd.install.clients.codex import Codex
from watchd.install.clients.editors import Cursor, VsCode

HOSTS: dict[str, type[McpClient]] = {
    kind.name: kind for kind in (ClaudeCode, Codex, Cursor, VsCode, ClaudeDesktop)
}
#: The variables that move an agent's folder.
ROOT_VARIABLES = tuple(kind.root_variable for kind in HOSTS.values() if kind.root_variable)
