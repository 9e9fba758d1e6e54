"""Reading a session that has yet to be found, for one waiter."""

import time
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

import anyio
from msgspec.structs import replace

from watchd.api.events import TargetInfo
from watchd.discovery.registry import SessionRef
from watchd.model import Condition, Event, EventKind, Outcome, State
from watchd.tail.cues import Cue
from watchd.tail.notify import Callback
from watchd.util.digest import digest
from watchd.util.times import format_time
from watchd.watch.cursor import ExpectedTarget, SessionTarget, token
from watchd.watch.locate.locator import SessionLocators
from watchd.watch.locate.process_search import Delay, EndedWithoutSession
from watchd.watch.sources.base import PendingEvent, ReadResult, Source
from watchd.watch.subscriptions import Subscriptions

_POLL_SECONDS = 0.5  # An old session that is resumed changes no folder.


class ExpectedSource(ExitStack):
    """Looks for the session at each read. Once it is found, its own source does the reading."""

    def __init__(
        self,
        target: ExpectedTarget,
        locators: SessionLocators,
        subscriptions: Subscriptions,
        on_change: Callback,
        open_source: Callable[[SessionRef], Source],
    ) -> None:
        super().__init__()
        self._locators, self._locator = locators, locators[target]
        self._open_source, self._on_change = open_source, on_change
        self._source: Source | None = None
        self._search = self.enter_context(ExitStack())
        self._own_cues = subscriptions.notifier.subscribe(on_change)
        self._search.callback(self._own_cues.close)
        providers = locators.scope.providers
        self._cues: set[Cue] = set()
        if target.kind == "pid":
            self._cues = {provider.liveness.folder for provider in providers}
        for provider in providers:
            subscriptions.folders(provider).listen(on_change, target.name)
            self._search.callback(subscriptions.folders(provider).leave, on_change)

    async def read(self, target: ExpectedTarget | SessionTarget, as_of: float) -> ReadResult:
        if self._source:
            return await self._source.read(target, as_of)
        assert isinstance(target, ExpectedTarget)
        if target.gone:
            return self._at_end(target)
        now = time.monotonic()
        try:
            found = await anyio.to_thread.run_sync(self._locator.locate, now)
        except EndedWithoutSession:
            watch = self._locators.watch
            if len(watch.targets) == 1 or not watch.wants(Condition.DONE):
                raise
            return self._at_end(target)
        await self._locators.save(self._locator.target)
        if found is None:
            if self._own_cues.follow(frozenset(self._cues | self._locator.cues)):
                self._on_change()
            delay = await anyio.to_thread.run_sync(self._locator.delay, now)
            return self._while_awaited(target, delay, now + _POLL_SECONDS if self._cues else None)
        self._search.close()
        session = await anyio.to_thread.run_sync(self._locators.scope.session_of, found, now)
        self._source = self._open_source(session)
        self.callback(self._source.close)
        result = await self._source.read(found, as_of)
        result.found = found
        return result

    def _while_awaited(
        self, target: ExpectedTarget, delay: Delay, look_again_at: float | None
    ) -> ReadResult:
        result = ReadResult(expected_status(target, delay), target, look_again_at=look_again_at)
        watch, dialog = self._locators.watch, delay.dialog
        if dialog and watch.wants_blocked and target.dialog != token(dialog):
            matched = tuple(filter(watch.wants, (Condition.BLOCKED, Condition.DONE)))
            event = _event(target, EventKind.BLOCKED, matched, reason="dialog", excerpt=dialog)
            result.events.append(PendingEvent(event, replace(target, dialog=token(dialog))))
        return result

    def _at_end(self, target: ExpectedTarget) -> ReadResult:
        self._search.close()
        result = ReadResult(expected_status(target, Delay()) | {"state": State.EXITED}, target)
        if not target.gone:
            event = _event(target, EventKind.DONE, (Condition.DONE,), outcome=Outcome.GONE)
            result.events.append(PendingEvent(event, replace(target, gone=True)))
        return result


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


def expected_status(target: ExpectedTarget, delay: Delay) -> TargetInfo:
    status: TargetInfo = {}
    status["session_id" if target.kind == "id" else "expecting"] = target.name
    status["state"] = State.BLOCKED if delay.dialog else State.EXPECTED
    if warning := f"it is asking a person: {delay.dialog}" if delay.dialog else delay.warning:
        status["warning"] = warning
    return status
