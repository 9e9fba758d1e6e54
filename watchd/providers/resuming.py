"""The optional part of a provider that says how its agent takes a session up again."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

from watchd.util.shell import shell_line


class Unresumable(Exception):
    """No command resumes the session. The message says why, and what to do instead."""


class ResumeCommand(Protocol):
    """Gives the words to run in the session's directory, or raises ``Unresumable``."""

    def __call__(self, session_id: str, *, fork: bool = False) -> Sequence[str]: ...


class Resuming(NamedTuple):
    """An agent's resume command, and what may be added to it."""

    command: ResumeCommand
    #: What goes between the command and a prompt to begin with.
    prompt_flag: str = ""
    #: The variable that has the command look in another root.
    root_variable: str = ""

    def line(self, session_id: str, directory: str | None) -> str | None:
        """The command for a shell, or None if there is none."""
        try:
            return shell_line(self.command(session_id), directory)
        except Unresumable:
            return None
