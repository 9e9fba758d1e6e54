"""Reading a session once for any number of waiters, with the provider's presence beside it."""

import time
from collections import OrderedDict
from collections.abc import Iterable
from contextlib import suppress

import anyio

from watchd.discovery.registry import SessionRef
from watchd.model import Damage, Message, TurnEnd, TurnStart
from watchd.providers.presence import Activity, Presence
from watchd.providers.reading import Step
from watchd.tail.marks import Gap
from watchd.watch.cursor import MAX_EVENTS
from watchd.watch.state import SessionState

_WANTED = (Message, TurnStart, TurnEnd, Damage)
_KEPT_STEPS = 64
_KEPT_POSITIONS = 1024


class SessionObserver:
    """A session's reader and its presence, and for how long neither has changed."""

    def __init__(self, session: SessionRef) -> None:
        self.session = session
        self.reader = session.provider.reader(session.id)
        self.presence = Presence()
        #: When the last look began, on the monotonic clock.
        self.looked_at = float("-inf")
        #: When a write was last seen, for systems that leave the time of an open file alone.
        self.grew_at = 0.0
        self._now = self._seen_since = 0.0
        self._seen: object = None

    @classmethod
    def at_end(cls, session: SessionRef) -> "SessionObserver":
        observer = cls(session)
        observer.begin()
        with suppress(Gap, OSError):  # One that has had no prompt has no transcript.
            observer.reader.seek_end(with_jobs=True)
        return observer

    def catch_up(self) -> bool:
        """Read what is new. False if going to the end afresh is quicker, or the only way."""
        self.begin()
        with suppress(Gap, OSError):
            _, behind = self.reader.read(())
            return not behind
        return False

    def begin(self) -> None:
        """Call before reading: evidence counts only if the file is read after its hold."""
        self.looked_at, self._now = time.monotonic(), time.time()

    def observe(self, as_of: float, *, ask_prompts: bool) -> None:
        presence = self.presence = self.session.provider.liveness.presence(
            self.session.id, as_of, self.reader.turns, prompts=ask_prompts
        )
        seen = self.reader.position, presence.activity, presence.pid, presence.since
        if seen != self._seen:
            self._seen, self._seen_since = seen, time.monotonic()

    @property
    def name(self) -> str | None:
        return self.presence.name or self.reader.details.name

    @property
    def state(self) -> SessionState:
        written_at = max(self.reader.written_at, self.grew_at)
        steady_for = self.looked_at - self._seen_since
        return SessionState(self.reader.turns, self.presence, self._now, written_at, steady_for)


class ObserverCache:
    """Observers that are kept, so that a later look reads only what is new. It blocks."""

    def __init__(self) -> None:
        self._kept: dict[SessionRef, SessionObserver] = {}

    def look(self, session: SessionRef, as_of: float, *, ask_prompts: bool) -> SessionObserver:
        observer = self._kept.get(session)
        if observer is None or not observer.catch_up():
            observer = self._kept[session] = SessionObserver.at_end(session)
        observer.observe(as_of, ask_prompts=ask_prompts)
        return observer

    def prepare(self, sessions: Iterable[SessionRef]) -> None:
        """A first look can take seconds. Unlike the other methods, this one needs no lock."""
        for session in sessions:
            if session not in self._kept:
                self._kept.setdefault(session, SessionObserver.at_end(session))

    def keep_only(self, sessions: Iterable[SessionRef]) -> None:
        self._kept = {each: self._kept[each] for each in sessions if each in self._kept}


class SharedReader:
    """A reader that keeps its latest steps, so that waiters at nearby positions share one read.

    Hold ``lock`` to use it. ``advance`` blocks, and once that has raised, the reader is not used
    again.
    """

    def __init__(self, session: SessionRef, position: bytes, *, all_jobs: bool = True) -> None:
        self.has_all_jobs = all_jobs
        self.lock = anyio.Lock(fast_acquire=True)
        self.observer = SessionObserver(session)
        self.failed = False
        self.behind = True
        self.asked_prompts = False
        #: The presence may be of any moment since this one, which is before the last look began.
        self.observed_as_of = float("-inf")
        self._begin_at(position)

    @property
    def tip(self) -> bytes:
        return self.observer.reader.position

    def knows(self, position: bytes) -> bool:
        return not self.failed and self._index.get(position, -1) >= self._dropped

    def steps_after(self, position: bytes) -> list[Step]:
        return self._steps[self._index[position] - self._dropped :]

    def _begin_at(self, position: bytes) -> None:
        self._start: bytes | None = position
        self._steps: list[Step] = []
        self._dropped = 0
        #: For each position passed, the number of the step that follows it.
        self._index = OrderedDict({position: 0})

    def advance(
        self, position: bytes, as_of: float, listed_as_of: float, *, ask_prompts: bool
    ) -> None:
        """Read on for a waiter at ``position``, unless it has enough to go on with.

        Listing folders costs more than reading, so it may be as old as ``listed_as_of``.
        """
        observer, tip = self.observer, self._start if self._start is not None else self.tip
        try:
            observer.begin()
            observer.session.provider.refresh(listed_as_of, observer.session.id)
            if self._start is not None or position == self.tip:
                self._read_on(position)
            else:
                # A change can touch the waiter's last record and spare ours, or the reverse.
                observer.reader.verify(position)
                try:
                    self._read_on(position)
                except Gap:
                    self._begin_at(position)
                    self._read_on(position)
            was_alive = observer.presence.is_live or self.tip != tip
            observer.observe(as_of, ask_prompts=ask_prompts)
            self.asked_prompts, self.observed_as_of = ask_prompts, as_of
            if was_alive and not self.behind and observer.state.activity is Activity.GONE:
                self._confirm_gone(position)
        except BaseException:
            self.failed = True
            raise

    def _confirm_gone(self, position: bytes) -> None:
        """Look and read once more, since another process may just have resumed the session."""
        tip = self.tip
        self.observer.observe(time.monotonic(), ask_prompts=self.asked_prompts)
        self._read_on(position)
        self.behind |= self.tip != tip

    def _read_on(self, position: bytes) -> None:
        reader = self.observer.reader
        if self._start is not None:
            reader.seek(self._start, with_jobs=self.has_all_jobs or "recent")
            self._start, self.behind = None, True
        if len(self.steps_after(position)) > MAX_EVENTS:
            reader.verify(self.tip)
            self.behind = True
            return
        tip, written_at, was_behind = self.tip, reader.written_at, self.behind
        steps, self.behind = reader.read(_WANTED)
        if self.tip != tip:
            self._record(steps, position)
            if not was_behind and reader.written_at == written_at:
                self.observer.grew_at = time.time()

    def _record(self, steps: list[Step], in_use: bytes) -> None:
        """Keep those steps, and drop old ones that lie before the position ``in_use``."""
        surplus = min(len(self._steps) - _KEPT_STEPS, self._index[in_use] - self._dropped)
        if surplus > 0:
            del self._steps[:surplus]
            self._dropped += surplus
        self._index.move_to_end(in_use)
        while len(self._index) > _KEPT_POSITIONS or not self.knows(next(iter(self._index))):
            self._index.popitem(last=False)
        for number, step in enumerate(steps, self._dropped + len(self._steps)):
            self._index[step.before], self._index[step.after] = number, number + 1
        self._steps += steps
        self._index[self.tip] = self._dropped + len(self._steps)
