"""Finding the prompt of a wake in the transcript."""

from collections.abc import Iterator
from contextlib import contextmanager

from watchd.discovery.registry import SessionRef
from watchd.errors import is_shortage
from watchd.model import Prompt
from watchd.providers.reading import read_entries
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
    reader = session.provider.reader(session.id)
    with _if_readable():
        reader.seek(wake.position)
        prompts = read_entries(reader, Prompt)
        return any(WAKE_PROMPT in x.text and wake.cursor in x.text for x in prompts)
    return False


def has_come_before(wake: Wake, session: SessionRef, text: str) -> bool:
    """Whether the transcript has had this very prompt since the wake was asked for. Blocks.

    A ``state.db`` that was restored from a backup has forgotten that it was sent.
    """
    reader = session.provider.reader(session.id)
    with _if_readable():
        turns = reader.seek_turn_starts(wake.asked_at)
        reader.seek(turns[0].position if turns else b"")
        prompts = read_entries(reader, Prompt)
        return any(text in x.text and (x.at or 0) >= wake.asked_at for x in prompts)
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
