"""A new terminal's first answer counts for its `pid:N` only until a wait has given it.

Otherwise a script that prompts and waits in a loop would get that answer a second time.
"""

import math
import time
from collections.abc import Iterable
from contextlib import suppress

from msgspec.structs import replace

from watchd.api.events import EventInfo
from watchd.errors import WatchError
from watchd.model import EventKind
from watchd.store.state import StateStore
from watchd.system import processes
from watchd.util.digest import digest
from watchd.watch.cursor import ExpectedTarget, SessionTarget, Target
from watchd.watch.locate.authors import START_UP_SECONDS
from watchd.watch.work.process_ends import is_alive

_ANSWERS = (EventKind.DONE, EventKind.BACKGROUND)
_NEW_SECONDS = START_UP_SECONDS + 2  # A command may reach the daemon this long after it began.


async def note_given(store: StateStore, targets: Iterable[Target], events: list[EventInfo]) -> None:
    answered = {event.get("pid") for event in events if event["kind"] in _ANSWERS}
    for process in (each.process for each in targets if isinstance(each, SessionTarget)):
        if not (process and process.pid in answered and is_alive(process)):
            continue
        seen = processes.glimpse(process.pid)
        if seen and time.time() - seen.started_at < _NEW_SECONDS:
            with suppress(WatchError):  # A wait must work where nothing can be written.
                await store.put_handle(_key_of(process.pid, seen.started_at), b"")


async def without_given(store: StateStore, target: ExpectedTarget) -> ExpectedTarget:
    """The target of a new watch, which skips the process's first answer if that was given."""
    if target.kind == "pid" and not target.armed_at:
        with suppress(WatchError):
            if await store.handle(_key_of(target.pid, target.since)):
                return replace(target, armed_at=time.time())
    return target


def _key_of(pid: int, started_at: float) -> bytes:
    return digest("first answer", pid, math.ceil(started_at))
