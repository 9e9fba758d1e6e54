"""The prompt of a wake. It holds nobody else's words. Standard library only."""

from typing import NamedTuple

#: How it begins.
WAKE_PROMPT = "[ccwatch] You asked to be woken."


class WakePrompt(NamedTuple):
    """The prompt that tells a session to look at a cursor."""

    cursor: str
    #: How many prompts there have been for the same cursor. An agent may drop a repeated text.
    earlier: int

    @property
    def text(self) -> str:
        again = f" (again, number {self.earlier + 1})" if self.earlier else ""
        return (
            f"{WAKE_PROMPT}{again} Your watch has something to report, or its time has run out. "
            "To see which, call wait_for_session with this cursor and max_wait_seconds 0, "
            f"or run `ccwatch wait CURSOR --timeout 0`. The cursor is {self.cursor}"
        )
