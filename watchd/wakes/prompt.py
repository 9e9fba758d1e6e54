"""The prompt of a wake, and finding it in the transcript. It holds nobody else's words."""

from contextlib import suppress

from watchd.model import Prompt
from watchd.providers.roster import Session
from watchd.providers.turns import WAKE_PROMPT
from watchd.store.wakes import Wake
from watchd.tail.marks import Gap


def text_of(cursor: str, earlier: int) -> str:
    """``earlier`` counts the prompts for the same cursor: an agent may drop a repeated text."""
    again = f" (again, number {earlier + 1})" if earlier else ""
    return (
        f"{WAKE_PROMPT}{again} Your watch has something to report, or its time has run out. "
        "To see which, call wait_for_session with this cursor and max_wait_seconds 0, "
        f"or run `ccwatch wait CURSOR --timeout 0`. The cursor is {cursor}"
    )


def end_of(session: Session) -> bytes:
    """The position after which a prompt that is sent now will lie. Blocks."""
    reader = session.provider.reader(session.id)
    with suppress(Gap, OSError):
        reader.seek_end()
    return reader.position


def is_shown(wake: Wake, session: Session) -> bool:
    """Whether the transcript has the prompt. Blocks."""
    if wake.position is None:
        return False
    reader, behind = session.provider.reader(session.id), True
    with suppress(Gap, OSError):
        reader.seek(wake.position)
        while behind:
            steps, behind = reader.read((Prompt,))
            texts = (e.text for step in steps for e in step.entries if isinstance(e, Prompt))
            if any(WAKE_PROMPT in text and wake.cursor in text for text in texts):
                return True
    return False
