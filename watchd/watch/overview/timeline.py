"""When each turn of a session began and ended. It blocks."""

import threading
from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple

from watchd.discovery.registry import SessionRef
from watchd.model import Entry, Failure, Message, Outcome, Prompt, ToolCall, TurnEnd
from watchd.providers.reading import read_steps
from watchd.tail.marks import Gap
from watchd.watch.overview.live import with_reported_age
from watchd.watch.shared_reader import SessionObserver

MAX_TURNS = 200
_PROMPT_CHARACTERS = 4000  # More than is shown, so that a secret at the cut can still be masked.


@dataclass(slots=True)
class Span:
    """When one turn ran."""

    started_at: float
    prompt: str = ""
    worked: bool = False
    ended_at: float | None = None
    outcome: Outcome | None = None
    failure: Failure | None = None

    def closed_by(self, end: TurnEnd) -> "Span":
        ended_at = max(end.at or 0, self.started_at)
        return replace(self, ended_at=ended_at, outcome=end.outcome, failure=end.failure)


class Spans(NamedTuple):
    """A session's latest turns, and how many before them are left out."""

    latest: list[Span]
    left_out: int


class _Timeline:
    def __init__(self, session: SessionRef, since: float) -> None:
        self.since = since
        self._observer = SessionObserver(session)
        self._ended: deque[Span] = deque(maxlen=MAX_TURNS)
        self._open: Span | None = None
        every_start = self._observer.reader.seek_turn_starts(since)
        #: When each of the turns began that are too many to keep.
        self.dropped = [each.at or 0 for each in every_start[:-MAX_TURNS]]
        if turn_starts := every_start[-MAX_TURNS:]:
            earlier = [each for each in turn_starts if (each.at or 0) < since]
            self._observer.reader.seek((earlier or turn_starts[:1])[-1].position)

    def spans(self, as_of: float) -> list[Span]:
        self._observer.begin()
        for step in read_steps(self._observer.reader, Prompt, Message, ToolCall, TurnEnd):
            for entry in step.entries:
                self._note(entry)
        self._observer.observe(as_of, ask_prompts=False)
        state = with_reported_age(self._observer.state)
        if not (self._open and state.turns.running):
            return list(self._ended)
        if state.inferred_end and state.inferred_end.due_in <= 0:
            return [*self._ended, self._open.closed_by(state.inferred_end.end)]
        return [*self._ended, self._open]

    def _note(self, entry: Entry) -> None:
        if isinstance(entry, TurnEnd):
            if self._open:
                if len(self._ended) == MAX_TURNS:
                    self.dropped.append(self._ended[0].started_at)
                self._ended.append(self._open.closed_by(entry))
            self._open = None
        elif isinstance(entry, Prompt) and entry.at:
            if not (self._open and self._open.worked):  # Otherwise it joins the turn.
                self._open = Span(entry.at, entry.text[:_PROMPT_CHARACTERS])
        elif isinstance(entry, Message | ToolCall) and entry.at:
            self._open = self._open or Span(entry.at)
            self._open.worked = True


class Timelines:
    """The turns of sessions. It keeps its readers, so that a later look reads only what is new."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._kept: dict[SessionRef, _Timeline] = {}

    def of(
        self, sessions: Iterable[SessionRef], since: float, as_of: float
    ) -> dict[SessionRef, Spans]:
        """The turns that reach past ``since``, and each session's last in any case."""
        with self._lock:
            earlier, self._kept = self._kept, {}
            return {each: self._spans(each, earlier.get(each), since, as_of) for each in sessions}

    def _spans(
        self, session: SessionRef, kept: _Timeline | None, since: float, as_of: float
    ) -> Spans:
        try:
            timeline = kept if kept and kept.since <= since else _Timeline(session, since)
            spans = timeline.spans(as_of)
        except (Gap, OSError):  # It was rewritten, or has no transcript yet.
            return self._spans(session, None, since, as_of) if kept else Spans([], 0)
        self._kept[session] = timeline
        latest = [each for each in spans if (each.ended_at or since) >= since] or spans[-1:]
        return Spans(latest, sum(at >= since for at in timeline.dropped))
