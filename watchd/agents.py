"""The built-in agents, and where each keeps its files. Standard library only.

A provider's module is imported only once its folder exists, so an absent agent costs one ``stat``.
"""

from collections.abc import Mapping
from types import MappingProxyType
from typing import NamedTuple


class Agent(NamedTuple):
    #: ``module:Class`` under ``watchd.providers``.
    provider: str
    #: Its root, from the user's home.
    default_root: str
    #: Each variable that names another root, with what is to be added to its value.
    variables: Mapping[str, str] = MappingProxyType({})
    #: A further root in ccwatch's own folder, for what is fetched from a server.
    own_root: str | None = None


AGENTS = {
    "claude": Agent(
        "claude.provider:Claude", ".claude", {"CLAUDE_CONFIG_DIR": "", "CLAUDE_HOME": ""}
    ),
    "codex": Agent("codex.provider:Codex", ".codex", {"CODEX_HOME": ""}),
}
#: Those that are looked for even where they have no folder, so that an error can say where.
USUAL = ("claude", "codex")
