"""What a piece of work changed and was denied, in all its turns and those of its subagents."""

import os
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress

import anyio

from watchd.discovery.registry import SessionRef
from watchd.model import Effects, TurnEnd
from watchd.providers.reading import read_entries
from watchd.tail.marks import Gap
from watchd.watch.state import CLOCK_SKEW_SECONDS, FILE_TIME_LAG_SECONDS

_EDIT_SECONDS = 5.0  # An edit is made within this time of its call.


async def effects_of(
    sessions: Sequence[SessionRef],
    since: float,
    until: float,
    known: Iterable[TurnEnd],
    position: bytes,
) -> Effects:
    """The effects of the turns that began between ``since`` and ``until``.

    ``sessions`` are those in which the work ran, in order. ``known`` has the latest turns of the
    last one, as far as they are at hand. Transcripts are read only for what those lack.
    Those began before ``position``, so nothing after it is searched.
    """
    *earlier, last = sessions
    ends = sorted({end.id: end for end in known}.values(), key=lambda end: end.started_at or 0)
    known_from = (ends[0].started_at or 0) if ends else until
    at_hand = _join(end.effects for end in ends)
    is_final = not (at_hand.subagents or at_hand.unconfirmed or _has_relative_path(at_hand))
    if known_from <= since and is_final and not earlier:
        return at_hand

    def read() -> Effects:
        parts = {each: _join(_read(each, since, until)) for each in earlier}
        parts[last] = _join([*_read(last, since, known_from, position), at_hand])
        whole = _join(
            effects
            for session, own in parts.items()
            for effects in (own, *_read_subagents(session, own.subagents, since, until))
        )
        if _has_relative_path(whole):
            whole = _resolve_paths(whole, last)
        made = (path for path, at in whole.unconfirmed if _was_written_just_after(path, at))
        return _join([whole, Effects(tuple(made))])

    return await anyio.to_thread.run_sync(read)


def _has_relative_path(effects: Effects) -> bool:
    paths = (*effects.edited, *(path for path, _ in effects.unconfirmed))
    return not all(map(os.path.isabs, paths))


def _resolve_paths(effects: Effects, session: SessionRef) -> Effects:
    """Some formats keep the session's directory apart from the records of its turns."""
    directory = ""
    with suppress(Gap, OSError):
        directory = session.provider.details(session.id).cwd or ""

    def resolve(path: str) -> str:
        return path if path.startswith("~/") else os.path.normpath(os.path.join(directory, path))

    unconfirmed = tuple((resolve(path), at) for path, at in effects.unconfirmed)
    return Effects(
        tuple(map(resolve, effects.edited)), effects.denied, effects.subagents, unconfirmed
    )


def _was_written_just_after(path: str, at: float) -> bool:
    with suppress(OSError, ValueError):
        return -FILE_TIME_LAG_SECONDS <= os.stat(path).st_mtime - at <= _EDIT_SECONDS
    return False


def _read_subagents(
    parent: SessionRef, names: Iterable[str], since: float, until: float
) -> Iterator[Effects]:
    """The effects of those subagents, and of the subagents that they started."""
    unread, seen, as_of = list(names), {parent.id}, time.monotonic()
    for name in unread:
        for subagent_id in parent.provider.waiting.subagent_ids(parent.id, name, as_of):
            if subagent_id not in seen:
                seen.add(subagent_id)
                parent.provider.refresh(as_of, subagent_id)
                if parent.provider.written_at(subagent_id) < since - CLOCK_SKEW_SECONDS:
                    continue
                for effects in _read(SessionRef(parent.provider, subagent_id), since, until):
                    unread += effects.subagents
                    yield effects


def _read(
    session: SessionRef, since: float, until: float, position: bytes = b""
) -> Iterator[Effects]:
    """The effects of the turns that began in that time. An unreadable file must not stop `done`."""
    if until <= since:
        return
    reader = session.provider.reader(session.id)
    with suppress(Gap, OSError):
        found = reader.seek_turn_starts(since, position)
        turn_starts = [each for each in found if (each.at or 0) >= since]
        if not turn_starts:
            return
        reader.seek(turn_starts[0].position, with_jobs=False)
        for end in read_entries(reader, TurnEnd):
            if (end.started_at or 0) >= until:
                return
            if (end.started_at or 0) >= since:
                yield end.effects
        if (turn := reader.turns.running) and (turn.started_at or 0) < until:
            yield turn.effects


def _join(parts: Iterable[Effects]) -> Effects:
    parts = list(parts)
    return Effects(
        tuple(dict.fromkeys(path for each in parts for path in each.edited)),
        tuple(denial for each in parts for denial in each.denied),
        tuple(dict.fromkeys(subagent for each in parts for subagent in each.subagents)),
        tuple(edit for each in parts for edit in each.unconfirmed),
    )
