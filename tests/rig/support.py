"""What ccwatch can do with each real agent, once `ccwatch install` has run.

The tests that run over every agent go by this table, and `make docs` writes it into
docs/providers.md. So the page promises only what a test shows.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class Support:
    #: The driver's name in ``AGENTS``.
    name: str
    title: str
    provider: str
    #: How the end of a turn is known, in the page's words.
    ends: str = "All outcomes"
    #: Whether `ps` lists it, and its permission prompts and its death are reported.
    has_states: bool = True
    #: Whether an idle terminal session can be woken and asked.
    takes_prompts: bool = True
    #: The setting that the user has to turn on for that.
    prompt_setting: str = ""
    can_fork: bool = True
    #: The seconds after which it gives up on an MCP call by default. None stands for hours.
    tool_timeout: int | None = None


SUPPORT = {
    each.name: each
    for each in (
        Support("claude", "Claude Code", "claude"),
        Support("codex", "Codex", "codex", tool_timeout=300),
        Support(
            "copilot",
            "Copilot CLI",
            "copilot",
            prompt_setting="experimental",
            can_fork=False,
            tool_timeout=180,
        ),
        Support("opencode1", "OpenCode 1", "opencode", tool_timeout=60),
        Support("opencode2", "OpenCode 2", "opencode", can_fork=False),
        Support(
            "pi",
            "pi",
            "pi",
            ends="All outcomes; an error is reported late, in case pi retries",
            tool_timeout=60,
        ),
        Support(
            "gemini",
            "Gemini CLI",
            "gemini",
            ends="Inferred after 0.5 s; after 60 s for older versions",
            takes_prompts=False,
            can_fork=False,
            tool_timeout=600,
        ),
    )
}
