"""Telling the history that a Codex fork or subagent begins with from its own."""

import re

from watchd.model import parse_time
from watchd.providers.codex.records import Payload

_UUID7 = re.compile(r"([0-9a-f]{8})-([0-9a-f]{4})-7")


class CopiedHistory:
    """Says which lines and turns are copies. ``meta`` is the thread's own first line."""

    def __init__(self, meta: Payload | None = None) -> None:
        meta = meta or Payload()
        first_own = meta.subagent_history_start_ordinal
        self._first_own_ordinal = first_own if isinstance(first_own, int) else None
        self._begun_at = parse_time(meta.timestamp) or 0.0
        # A fork that names where its history lies has copied none of it.
        self._unmarked = bool(meta.forked_from_id) and not meta.history_base and first_own is None

    def include_line(self, ordinal: object, payload: Payload) -> bool:
        """Ordinals can step back, so they tell only until the thread's own lines have begun."""
        if self._first_own_ordinal is None or not isinstance(ordinal, int):
            return False
        own_turn = payload.type == "task_started" and (_start_of(payload) or 0) > self._begun_at
        if own_turn or ordinal >= self._first_own_ordinal:
            self._first_own_ordinal = None
        return self._first_own_ordinal is not None

    def include_turn(self, start: Payload) -> bool:
        if not self._unmarked or (started_at := _start_of(start)) is None:
            return False
        # Without an id that holds the time, there are only whole seconds to go by.
        exact = _UUID7.match(str(start.turn_id))
        return started_at < (self._begun_at if exact else int(self._begun_at))


def _start_of(start: Payload) -> float | None:
    if stamp := _UUID7.match(str(start.turn_id)):
        return int(stamp[1] + stamp[2], 16) / 1000
    return parse_time(start.started_at)
