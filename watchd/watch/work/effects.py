"""What a piece of work changed and was denied, in all its turns and those of its subagents."""

import os
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress

import anyio

from watchd.discovery.registry import SessionRef
from watchd.model import Effects, TurnEnd
from watchd.tail.marks import Gap

_TICK_SECONDS = 0.02  # A file's time can be this far behind.
_EDIT_SECONDS = 5.0
_FILE_CLOCK_SECONDS = 60.0  # A file's time may come from another machine's clock.


async def effects_of(
    session: SessionRef, since: float, until: float, last: TurnEnd, known: Iterable[TurnEnd]
) -> Effects:
    """``known`` has ends that are at hand. The files are read only for what those lack."""
    ends = {end.id: end for end in (*known, last) if end is last or _is_within(end, since, until)}
    turns = sorted(ends.values(), key=lambda end: end.started_at or 0)
    is_whole = (turns[0].started_at or 0) <= since
    if is_whole and not any(end.effects.subagents or end.effects.unconfirmed for end in turns):
        return _joined(end.effects for end in turns)

    def read() -> Effects:
        earlier = [] if is_whole else _read(session, since, turns[0].started_at or 0)
        own = _joined([*earlier, *(end.effects for end in turns)])
        return _completed(own, session, since, until)

    return await anyio.to_thread.run_sync(read)


async def with_earlier(later: Effects, session: SessionRef, since: float, until: float) -> Effects:
    """For work that has moved on from that session."""

    def read() -> Effects:
        earlier = _completed(_joined(_read(session, since, until)), session, since, until)
        return _joined([earlier, later])

    return await anyio.to_thread.run_sync(read)


def _completed(own: Effects, session: SessionRef, since: float, until: float) -> Effects:
    whole = _joined([own, *_of_subagents(session, own.subagents, since, until)])
    made = (path for path, at in whole.unconfirmed if _was_written_just_after(path, at))
    return _joined([whole, Effects(tuple(made))])


def _was_written_just_after(path: str, at: float) -> bool:
    with suppress(OSError, ValueError):
        return -_TICK_SECONDS <= os.stat(path).st_mtime - at <= _EDIT_SECONDS
    return False


def _is_within(end: TurnEnd, since: float, until: float) -> bool:
    return since <= (end.started_at or -1) and (end.at or 0) <= until


def _of_subagents(
    parent: SessionRef, ids: Iterable[str], since: float, until: float
) -> Iterator[Effects]:
    unread, seen, as_of = list(ids), {parent.id}, time.monotonic()
    for name in unread:
        for subagent_id in parent.provider.subagent_ids(parent.id, name, as_of):
            if subagent_id not in seen:
                seen.add(subagent_id)
                parent.provider.refresh(as_of, subagent_id)
                if parent.provider.written_at(subagent_id) < since - _FILE_CLOCK_SECONDS:
                    continue
                for effects in _read(SessionRef(parent.provider, subagent_id), since, until):
                    unread += effects.subagents
                    yield effects


def _read(session: SessionRef, since: float, until: float) -> list[Effects]:
    """Of the turns that began in that time. One that cannot be read must not stop `done`."""
    reader, found, behind = session.provider.reader(session.id), [], True
    with suppress(Gap, OSError):
        openings = [each for each in reader.seek_turn_starts(since) if (each.at or 0) >= since]
        if not openings:
            return []
        reader.seek(openings[0].position, with_jobs=False)
        while behind and not (reader.turns.last and (reader.turns.last.at or 0) > until):
            steps, behind = reader.read((TurnEnd,))
            ends = (end for step in steps for end in step.entries if isinstance(end, TurnEnd))
            found += [end.effects for end in ends if since <= (end.started_at or 0) < until]
        if (turn := reader.turns.running) and (turn.started_at or 0) < until:
            found.append(turn.effects)
    return found


def _joined(parts: Iterable[Effects]) -> Effects:
    parts = list(parts)
    return Effects(
        tuple(dict.fromkeys(path for each in parts for path in each.edited)),
        tuple(denial for each in parts for denial in each.denied),
        tuple(dict.fromkeys(subagent for each in parts for subagent in each.subagents)),
        tuple(edit for each in parts for edit in each.unconfirmed),
    )
