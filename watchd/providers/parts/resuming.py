"""The optional part of a provider that says how to resume a session."""

from collections.abc import Sequence
from typing import ClassVar

from watchd.providers.parts.base import ProviderPart, ProviderT_co


class Unresumable(Exception):
    """No command resumes the session. The message says why, and what to do instead."""


class Resuming(ProviderPart[ProviderT_co]):
    """This base class knows no command."""

    #: What goes between the resume command and a prompt to begin with.
    prompt_flag: ClassVar[str] = ""
    #: The variable that has the resume command look in another root.
    root_variable: ClassVar[str] = ""

    def command(self, session_id: str, *, fork: bool = False) -> Sequence[str]:
        """The words to run in the session's directory."""
        raise Unresumable(f"No command is known that resumes a session of {self.provider.title}.")
