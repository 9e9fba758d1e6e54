"""The built-in agents, and where each keeps its files. Standard library only.

A provider's module is imported only once its folder exists, so an absent agent costs one ``stat``.
"""

from collections.abc import Mapping
from types import MappingProxyType
from typing import NamedTuple


class Agent(NamedTuple):
    """How to find one built-in agent's provider and folders, without importing it."""

    #: ``module:Class`` under ``watchd.providers``.
    provider: str
    #: Its root, from the user's home.
    default_root: str
    #: Each variable that names another root, with what is to be added to its value.
    variables: Mapping[str, str] = MappingProxyType({})
    #: A further root in ccwatch's own folder, for what is fetched from a server.
    own_root: str | None = None
    #: The setting that turns fetching on, and the ``module:function`` that then fills that root.
    fetching: tuple[str, str] | None = None
    #: Where it writes instead when it runs in its own sandbox, from the user's home.
    sandbox_root: str | None = None
    #: The variables by which its commands speak as its session, the one with the id first.
    #: A worker does not inherit them.
    session_variables: tuple[str, ...] = ()
    #: For a variable that marks its commands, the one that has a worker keep its transcript.
    nested_variables: Mapping[str, str] = MappingProxyType({})


#: Under macOS's sandbox, Gemini's sessions lie here. Its settings stay where they were.
GEMINI_SANDBOX_ROOT = ".cache/.gemini"
AGENTS = {
    "claude": Agent(
        "claude.provider:Claude",
        ".claude",
        {"CLAUDE_CONFIG_DIR": "", "CLAUDE_HOME": ""},
        session_variables=(
            "CLAUDE_CODE_SESSION_ID",
            "CLAUDE_CODE_MESSAGING_SOCKET",
            "CLAUDE_CODE_MESSAGING_TOKEN",
            "CLAUDE_PID",
        ),
        nested_variables={"CLAUDE_CODE_CHILD_SESSION": "CLAUDE_CODE_FORCE_SESSION_PERSISTENCE"},
    ),
    "codex": Agent(
        "codex.provider:Codex",
        ".codex",
        {"CODEX_HOME": ""},
        session_variables=("CODEX_THREAD_ID", "CODEX_SESSION_ID", "CODEX_TOOL_CALL_ID"),
    ),
    "copilot": Agent(
        "copilot.provider:Copilot",
        ".copilot",
        {"COPILOT_HOME": ""},
        session_variables=("COPILOT_AGENT_SESSION_ID",),
    ),
    "pi": Agent(
        "pi.provider:Pi",
        ".pi/agent",
        {"PI_CODING_AGENT_DIR": "", "PI_CODING_AGENT_SESSION_DIR": ""},
        session_variables=("PI_SESSION_ID",),
    ),
    "gemini": Agent(
        "gemini.provider:Gemini",
        ".gemini",
        {"GEMINI_CLI_HOME": ".gemini"},
        sandbox_root=GEMINI_SANDBOX_ROOT,
    ),
    "opencode": Agent(
        "opencode.provider:OpenCode",
        ".local/share/opencode",
        {"XDG_DATA_HOME": "opencode", "OPENCODE_DB": ""},
        session_variables=("OPENCODE_SESSION_ID", "OPENCODE_PID"),
    ),
    "amp": Agent(
        "amp.provider:Amp",
        ".local/share/amp",
        {"XDG_DATA_HOME": "amp"},
        own_root="fetched/amp",
        fetching=("amp_enabled", "amp.fetch:fetch"),
    ),
    "cursor": Agent(
        "cursor.provider:Cursor",
        ".cursor",
        {
            "CURSOR_HOME": "",
            "CURSOR_DATA_DIR": "",
            "CURSOR_CONFIG_DIR": "",
            "XDG_CONFIG_HOME": "cursor",
        },
    ),
    "antigravity": Agent("antigravity.provider:Antigravity", ".gemini/antigravity-cli"),
    "antigravity-ide": Agent("antigravity.provider:AntigravityIde", ".gemini/antigravity-ide"),
    "antigravity-desktop": Agent("antigravity.provider:AntigravityDesktop", ".gemini/antigravity"),
}
#: The agents that are looked for even where they have no folder, so that an error can say where.
USUAL = ("claude", "codex")
#: Names the calling session in an MCP call: in OpenCode 2's `_meta`, and among OpenCode 1's
#: arguments, where our plugin puts it.
OPENCODE_SESSION_KEY = "ai.opencode/sessionID"
#: A worker has this in place of its lead's session variables, so that it never passes for a person.
LEAD_VARIABLE = "CCWATCH_LEAD"
#: The environment variables that a client shows to the engine.
CALLER_VARIABLES = (
    "CLAUDE_CODE_MESSAGING_SOCKET",
    "CLAUDE_CODE_MESSAGING_TOKEN",
    "CLAUDE_CODE_SESSION_ID",
    "CLAUDE_PID",
    "CODEX_THREAD_ID",
    "COPILOT_AGENT_SESSION_ID",
    "OPENCODE_SESSION_ID",
    "PI_SESSION_ID",
    *(variable for agent in AGENTS.values() for variable in agent.variables),
)
