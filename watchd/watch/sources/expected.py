"""Reading a session that has yet to be found, for one waiter."""

import time
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

import anyio
from msgspec.structs import replace

from watchd.discovery.registry import SessionRef
from watchd.model import Condition, Event, EventKind, Outcome, State, digest, format_time
from watchd.tail.notify import Callback, Cue
from watchd.watch.cursor import ExpectedTarget, SessionTarget, token
from watchd.watch.locate.locator import Expectations
from watchd.watch.locate.no_session import Delay
from watchd.watch.locate.process_search import EndedWithoutSession
from watchd.watch.sources.base import PendingEvent, ReadResult, Source
from watchd.watch.subscriptions import Subscriptions

_POLL_SECONDS = 0.5  # An old session that is resumed changes no folder.
_NO_DELAY = Delay()


class ExpectedSource(ExitStack):
    def __init__(
        self,
        target: ExpectedTarget,
        expectations: Expectations,
        feeds: Subscriptions,
        bell: Callback,
        open_source: Callable[[SessionRef], Source],
    ) -> None:
        super().__init__()
        self._expectations = expectations
        self._expectation = expectations[target]
        self._open_source = open_source
        self._source: Source | None = None
        self._bell = bell
        self._search = self.enter_context(ExitStack())
        self._subscription = feeds.notifier.subscribe(bell)
        self._search.callback(self._subscription.close)
        providers = expectations.places.providers
        self._cues: set[Cue] = set()
        if target.kind == "pid":
            self._cues = {provider.live_folder for provider in providers}
        for provider in providers:
            feeds.layout(provider).listen(bell, target.name)
            self._search.callback(feeds.layout(provider).leave, bell)

    async def read(self, target: ExpectedTarget | SessionTarget, as_of: float) -> ReadResult:
        if self._source:
            return await self._source.read(target, as_of)
        assert isinstance(target, ExpectedTarget)
        if target.gone:
            return self._ended(target)
        now = time.monotonic()
        try:
            found = await anyio.to_thread.run_sync(self._expectation.locate, now)
        except EndedWithoutSession:
            watch = self._expectations.watch
            if len(watch.targets) == 1 or not watch.wants(Condition.DONE):
                raise
            return self._ended(target)
        await self._expectations.keep(self._expectation.target)
        if found is None:
            if self._subscription.follow(frozenset(self._cues | self._expectation.cues)):
                self._bell()
            delay = await anyio.to_thread.run_sync(self._expectation.delay, now)
            return self._awaited(target, delay, now + _POLL_SECONDS if self._cues else None)
        self._search.close()
        session = await anyio.to_thread.run_sync(self._expectations.places.session_of, found, now)
        self._source = self._open_source(session)
        self.callback(self._source.close)
        reading = await self._source.read(found, as_of)
        reading.found = found
        return reading

    def _awaited(
        self, target: ExpectedTarget, delay: Delay, look_again: float | None
    ) -> ReadResult:
        reading = ReadResult(expected_view(target, delay), target, look_again=look_again)
        watch = self._expectations.watch
        if delay.dialog and watch.wants_blocked and target.dialog != token(delay.dialog):
            matched = tuple(filter(watch.wants, (Condition.BLOCKED, Condition.DONE)))
            event = _event(
                target, EventKind.BLOCKED, matched, reason="dialog", excerpt=delay.dialog
            )
            reading.items.append(PendingEvent(event, replace(target, dialog=token(delay.dialog))))
        return reading

    def _ended(self, target: ExpectedTarget) -> ReadResult:
        self._search.close()
        reading = ReadResult(expected_view(target) | {"state": State.EXITED}, target)
        if not target.gone:
            event = _event(target, EventKind.DONE, (Condition.DONE,), outcome=Outcome.GONE)
            reading.items.append(PendingEvent(event, replace(target, gone=True)))
        return reading


def _event(
    target: ExpectedTarget, kind: EventKind, matched: tuple[Condition, ...], **rest: Any
) -> Event:
    return Event(
        event_id=digest(target.pid, target.since, kind, rest).hex(),
        kind=kind,
        matched=matched,
        pid=target.pid,
        at=format_time(time.time()),
        **rest,
    )


def expected_view(target: ExpectedTarget, delay: Delay = _NO_DELAY) -> dict[str, object]:
    view: dict[str, object] = {"session_id" if target.kind == "id" else "expecting": target.name}
    warning = f"it is asking a person: {delay.dialog}" if delay.dialog else delay.warning
    state = State.BLOCKED if delay.dialog else State.EXPECTED
    return view | {"state": state} | ({"warning": warning} if warning else {})
