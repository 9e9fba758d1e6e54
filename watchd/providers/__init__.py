"""One package per agent: its files, its records, and who is alive. Nothing else names an agent.

Thin clients import this module, so it holds only names.
"""

#: The environment variables that a client shows to the engine.
CALLER_VARIABLES = (
    "CLAUDE_CODE_MESSAGING_SOCKET",
    "CLAUDE_CODE_MESSAGING_TOKEN",
    "CLAUDE_CODE_SESSION_ID",
    "CLAUDE_CONFIG_DIR",
    "CLAUDE_PID",
    "CODEX_HOME",
    "CODEX_THREAD_ID",
    "PATH",
)

#: Any of these says that the process runs in an agent's sandbox.
SANDBOX_VARIABLES = ("CODEX_SANDBOX", "CODEX_SANDBOX_NETWORK_DISABLED", "SANDBOX_RUNTIME")

#: How the command line of a sandbox's first process starts.
SANDBOX_PROGRAMS = (b"codex-linux-sandbox", b"bwrap")
