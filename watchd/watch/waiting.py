"""One wait: read every target, return if there is something to say, else sleep until a cue."""

import heapq
import math
import time
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, ExitStack
from itertools import islice
from typing import Literal, NamedTuple, Protocol

import anyio
from msgspec.structs import replace

from watchd.api.events import EventInfo
from watchd.api.waits import WaitResult
from watchd.model import Event, EventKind, Outcome
from watchd.tail.notify import Callback, Notifier
from watchd.watch import truncate
from watchd.watch.cursor import MAX_EVENTS, Target, Watch, token
from watchd.watch.sources.base import PendingEvent, ReadResult, Source

# How long evidence that is waiting out its hold may keep a wait past its deadline.
_OVERTIME_SECONDS = 1.5
_MASKED_ON_THE_LOOP = 50_000  # Characters, which take about 10 ms.
_NEED_ATTENTION = (EventKind.BLOCKED, EventKind.STALLED, EventKind.BACKGROUND)


class Answer(NamedTuple):
    """A result without its cursor, and the watch that the cursor is to stand for."""

    fields: WaitResult
    watch: Watch


class QuestionFinder(Protocol):
    """Finds what the targets ask of the waiter, which ends a wait whatever its conditions."""

    def listening(self, on_change: Callback) -> AbstractContextManager[None]: ...

    async def read(self, watch: Watch, results: Sequence[ReadResult]) -> tuple[Event, Watch] | None:
        """A question, and the watch that has had it. It takes the question for this waiter."""


class _Slot:
    """One target within a wait."""

    source: Source

    def __init__(self, target: Target, as_of: float, wake: Callback) -> None:
        #: Where a wait under ``all`` goes on from, unless every target matches.
        self.origin = target
        self.result = ReadResult({}, target)
        self.as_of = as_of
        self.due = True
        #: Under ``all``, its first match. A state may pass, and has still matched.
        self.match: PendingEvent | None = None
        #: The match as a result shows it. It is masked while the other targets are waited for.
        self.shown: EventInfo | None = None
        self._wake = wake

    def notify(self) -> None:
        self.due = True
        self._wake()

    def close(self) -> None:
        """The source refers back to it, and would keep its reader until a full collection."""
        self.source.close()
        del self.source

    @property
    def attention(self) -> PendingEvent | None:
        """Under ``all``, an event that is no match and needs the waiter at once."""
        first = next(iter(self.result.events), None)
        return first if first and not self.match and first.event.kind in _NEED_ATTENTION else None

    async def read(self) -> None:
        self.due = False
        result = self.result = await self.source.read(self.result.start, self.as_of)
        self.origin = result.found or self.origin
        self.due |= result.behind and not result.events


def time_left(deadline: float | None, max_seconds: float | None) -> Callable[[], float]:
    """Two clocks count: only the wall clock counts a laptop's sleep, but it can be put back."""
    wall = math.inf if deadline is None else deadline
    steady = math.inf if max_seconds is None else time.monotonic() + max_seconds
    return lambda: min(wall - time.time(), steady - time.monotonic())


class WaitLoop:
    """One wait on one watch. With ``full`` no excerpt is cut. With ``masks`` no secret shows.

    ``paged`` says that the answer will be handed over in pages.
    """

    def __init__(
        self, watch: Watch, *, full: bool, masks: bool, bounded: bool = True, paged: bool = False
    ) -> None:
        self._watch, self._masks, self._bounded, self._paged = watch, masks, bounded, paged
        self._excerpt_bytes = None if full else truncate.EXCERPT_BYTES
        self._changed = anyio.Event()
        self._slots: list[_Slot] = []

    async def run(
        self,
        open_source: Callable[[Target, Callback], Source],
        notifier: Notifier,
        as_of: float,
        seconds_left: Callable[[], float],
        questions: QuestionFinder | None = None,
    ) -> Answer:
        with ExitStack() as stack:
            stack.callback(self._slots.clear)  # This breaks a cycle of references.
            notifier.on_clock_jump.add(self._look_afresh)
            stack.callback(notifier.on_clock_jump.discard, self._look_afresh)
            for target in self._watch.targets:
                self._slots.append(slot := _Slot(target, as_of, lambda: self._changed.set()))
                slot.source = open_source(target, slot.notify)
                stack.callback(slot.close)
            if questions:
                stack.enter_context(questions.listening(lambda: self._changed.set()))
            return await self._loop(seconds_left, questions)

    async def _loop(
        self, seconds_left: Callable[[], float], questions: QuestionFinder | None
    ) -> Answer:
        last_chance = math.inf
        while True:
            self._changed = anyio.Event()
            for slot in self._slots:
                if slot.result.look_again_at and slot.result.look_again_at <= time.monotonic():
                    slot.as_of, slot.due = max(slot.as_of, slot.result.look_again_at), True
                if slot.due:
                    await slot.read()
            results = [slot.result for slot in self._slots]
            if questions and (asked := await questions.read(self._watch, results)):
                return self._answer_question(*asked)
            decide = self._answer_all if self._watch.all else self._answer_any
            if answer := await anyio.to_thread.run_sync(decide) if self._has_much else decide():
                return answer
            open_slots = [slot for slot in self._slots if not slot.match]
            now, left = time.monotonic(), seconds_left()
            if left <= 0 and not any(slot.result.behind for slot in open_slots):
                last_chance = min(last_chance, now + _OVERTIME_SECONDS)
                left = last_chance - now
                if left <= 0 or not any(slot.result.is_due_soon for slot in open_slots):
                    return self._answer(self._unconsumed(), self._without_events("waiting"))
            if any(slot.due for slot in self._slots):
                await anyio.lowlevel.checkpoint()
                continue
            pauses = (at - now for slot in self._slots if (at := slot.result.look_again_at))
            with anyio.move_on_after(min(left, *pauses, math.inf)):
                await self._changed.wait()

    @property
    def _has_much(self) -> bool:
        """Whether masking what was read would hold up other waits, and so needs a thread."""
        most = self._excerpt_bytes or math.inf
        unmasked = (slot for slot in self._slots if not slot.shown)
        texts = (item.event.excerpt or "" for slot in unmasked for item in slot.result.events)
        return sum(min(len(text), most) for text in texts) > _MASKED_ON_THE_LOOP

    def _look_afresh(self) -> None:
        for slot in self._slots:
            slot.as_of = time.monotonic()
            slot.notify()

    def _answer_any(self) -> Answer | None:
        if not any(slot.result.events for slot in self._slots):
            return self._at_loss()
        runs = ([(i, item) for item in slot.result.events] for i, slot in enumerate(self._slots))
        merged = heapq.merge(*runs, key=lambda pair: pair[1].event.at or "")
        chosen = list(islice(merged, MAX_EVENTS))
        events, fields = [self._info(item) for _, item in chosen], self._without_events("event")
        count = truncate.count_that_fits(events, fields["targets"], paged=self._paged)
        targets = self._unconsumed()
        for index, item in chosen[:count]:
            targets[index] = item.after
        return self._answer(targets, fields | {"events": events[:count]})

    def _answer_question(self, question: Event, after: Watch) -> Answer:
        self._watch = after
        self._note_matches()
        event = truncate.event_info(question, "", None, masks=self._masks)
        return self._answer(self._unconsumed(), self._without_events("event") | {"events": [event]})

    def _note_matches(self) -> None:
        for slot in self._slots:
            if slot.result.events and not (slot.match or slot.attention):
                slot.match = slot.result.events[0]

    def _answer_all(self) -> Answer | None:
        self._note_matches()
        for slot in self._slots:
            if slot.match and not slot.shown:
                slot.shown = self._info(slot.match)
        matches = [slot.match for slot in self._slots if slot.match]
        if len(matches) == len(self._slots):
            self._watch = replace(self._watch, failures=())
            shown = [slot.shown for slot in self._slots if slot.shown]
            return self._with_every([item.after for item in matches], shown)
        if urgent := [item for x in self._slots if (item := x.attention or self._failure(x))]:
            failures = [token(x.event.event_id) for x in urgent if x in matches]
            self._watch = replace(self._watch, failures=(*self._watch.failures, *failures))
            targets = [x.attention.after if x.attention else x.origin for x in self._slots]
            return self._with_every(targets, list(map(self._info, urgent)))
        return self._at_loss()

    def _failure(self, slot: _Slot) -> PendingEvent | None:
        """Under ``fail_fast``, a failed match that has not made the wait return before."""
        match = slot.match if self._watch.fail_fast else None
        if match is None or match.event.outcome in (None, Outcome.COMPLETED):
            return None
        return None if token(match.event.event_id) in self._watch.failures else match

    def _with_every(self, targets: list[Target], events: list[EventInfo]) -> Answer:
        """No event may be left out, so their texts are cut if they do not fit."""
        fields = self._without_events("event")
        if self._bounded and not truncate.fits([events, fields]):
            fields["targets"] = [x.result.target_status for x in self._slots if not x.match]
            events = truncate.truncate_to_fit(events, EventInfo, self._watch.phrase, fields)
        return self._answer(targets, fields | {"events": events})

    def _unconsumed(self) -> list[Target]:
        """The targets of an answer that has no event."""
        return [slot.origin if self._watch.all else slot.result.start for slot in self._slots]

    def _at_loss(self) -> Answer | None:
        for index, slot in enumerate(self._slots):
            if (loss := slot.result.loss) and not slot.match:
                targets = self._unconsumed()
                targets[index] = loss.after
                fields = self._without_events("gap" if loss.reason else "cursor_expired")
                if loss.reason:
                    fields["gap_reason"] = loss.reason
                return self._answer(targets, fields | {"gap_target": slot.result.start.name})
        return None

    def _without_events(
        self, status: Literal["event", "waiting", "gap", "cursor_expired"]
    ) -> WaitResult:
        statuses = [slot.result.target_status for slot in self._slots]
        fields: WaitResult = {"status": status, "events": [], "targets": statuses}
        if self._watch.all and (
            pending := [x.result.start.name for x in self._slots if not x.match]
        ):
            fields["pending"] = pending
            if not truncate.fits([statuses, pending]):  # A channel's entry only repeats its name.
                fields["targets"] = [each for each in statuses if "channel" not in each]
        return fields

    def _info(self, item: PendingEvent) -> EventInfo:
        phrase = self._watch.phrase
        return truncate.event_info(item.event, phrase, self._excerpt_bytes, masks=self._masks)

    def _answer(self, targets: list[Target], fields: WaitResult) -> Answer:
        return Answer(fields, replace(self._watch, targets=tuple(targets)))
