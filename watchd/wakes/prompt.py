"""Finding the prompt of a wake in the transcript."""

from collections.abc import Iterator
from contextlib import contextmanager

from watchd.discovery.registry import SessionRef
from watchd.errors import is_shortage
from watchd.model import Prompt
from watchd.providers.wake_prompt import WAKE_PROMPT
from watchd.store.wakes import Wake
from watchd.tail.marks import Gap


def end_of(session: SessionRef) -> bytes:
    """The position after which a prompt that is sent now will lie. Blocks."""
    reader = session.provider.reader(session.id)
    with _if_readable():
        reader.seek_end()
    return reader.position


def is_shown(wake: Wake, session: SessionRef) -> bool:
    """Whether the transcript has the prompt. Blocks."""
    if wake.position is None:
        return False
    reader, behind = session.provider.reader(session.id), True
    with _if_readable():
        reader.seek(wake.position)
        while behind:
            steps, behind = reader.read((Prompt,))
            texts = (e.text for step in steps for e in step.entries if isinstance(e, Prompt))
            if any(WAKE_PROMPT in text and wake.cursor in text for text in texts):
                return True
    return False


@contextmanager
def _if_readable() -> Iterator[None]:
    """A shortage passes, and to take it for an empty transcript could double a prompt."""
    try:
        yield
    except Gap:
        pass
    except OSError as error:
        if is_shortage(error):
            raise
