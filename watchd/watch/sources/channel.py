"""Reading a signal channel for one waiter, and notifying those who wait on it."""

from collections import defaultdict
from contextlib import suppress

import anyio
from anyio.abc import TaskGroup
from msgspec.structs import replace

from watchd.errors import WatchError
from watchd.model import Condition, Event, EventKind, GapReason
from watchd.store.signals import Signal, SignalPage, SignalStore
from watchd.tail.notify import Callback, Notifier
from watchd.util.times import format_time
from watchd.watch.cursor import MAX_EVENTS, ChannelTarget, token
from watchd.watch.sources.base import Loss, PendingEvent, ReadResult

_GIVE_WAY_SECONDS = 0.05
_MOST_NOTED = 10_000


class Channels:
    """Tells waiters when a channel has a new signal.

    The store's file is watched too, because a sandboxed sender writes it directly.
    """

    def __init__(self, store: SignalStore, notifier: Notifier, tasks: TaskGroup) -> None:
        self.store = store
        #: Only the daemon sees the waits of other processes.
        self.sees_waiters = False
        #: The channels on which this process has armed or waited, the latest last.
        self.watched: dict[str, None] = {}
        self._tasks = tasks
        self._listeners: defaultdict[str, set[Callback]] = defaultdict(set)
        self._subscription = notifier.subscribe(self._cue)
        self._cues = frozenset({str(store.database.path)})
        self._scanned = b"", 0
        self._scanning = self._cued = False

    async def target(self, name: str, *, from_start: bool) -> ChannelTarget:
        self._note_watched(name)
        with suppress(WatchError):  # A cursor that is armed without a store adopts the first.
            await self.store.create()
        page = await self.store.read(name, 0, 0)
        start = ChannelTarget(name, page.identity, page.pruned)
        return start if from_start else await self.at_end(start, page)

    async def at_end(self, target: ChannelTarget, page: SignalPage) -> ChannelTarget:
        sequence, signal_id = await self.store.last()
        if sequence > page.pruned:
            return replace(target, after=sequence, last=token(signal_id))
        return replace(target, after=page.newest, last=b"")

    def listen(self, name: str, on_change: Callback) -> None:
        self._note_watched(name)
        self._listeners[name].add(on_change)
        self._subscription.follow(self._cues)

    def leave(self, name: str, on_change: Callback) -> None:
        self._listeners[name].discard(on_change)
        if not self._listeners[name]:
            del self._listeners[name]

    def notify(self, name: str) -> None:
        for on_change in tuple(self._listeners.get(name, ())):
            on_change()

    def waiters(self, name: str) -> int:
        return len(self._listeners.get(name, ()))

    def _note_watched(self, name: str) -> None:
        self.watched.pop(name, None)
        self.watched[name] = None
        if len(self.watched) > _MOST_NOTED:
            del self.watched[next(iter(self.watched))]

    def _cue(self) -> None:
        if not self._listeners:
            self._subscription.close()
            return
        self._cued = True
        if not self._scanning:
            self._scanning = True
            self._tasks.start_soon(self._scan)

    async def _scan(self) -> None:
        while self._cued:
            if self.store.is_committing:  # That send notifies its own waiters, who go first.
                await anyio.sleep(_GIVE_WAY_SECONDS)
            self._cued = False
            for name in await self._changed_channels():
                self.notify(name)
        self._scanning = False

    async def _changed_channels(self) -> list[str]:
        identity, after = self._scanned
        with suppress(WatchError):  # Each waiter then meets the error itself.
            page = await self.store.read("", 0, 0)
            self._scanned = page.identity, page.newest
            if identity and page.identity == identity and page.newest >= after:
                return await self.store.channels_after(after)
        return list(self._listeners)


class ChannelSource:
    """One channel, as one wait reads it."""

    def __init__(self, name: str, channels: Channels, on_change: Callback) -> None:
        self._name, self._channels, self._on_change = name, channels, on_change
        channels.listen(name, on_change)

    def close(self) -> None:
        self._channels.leave(self._name, self._on_change)

    async def read(self, target: ChannelTarget, as_of: float) -> ReadResult:
        page = await self._channels.store.read(target.name, target.after, MAX_EVENTS)
        result = ReadResult({"channel": target.name}, target)
        present = replace(target, store=page.identity)
        if _is_of_another_store(target, page):
            end = await self._channels.at_end(present, page)
            result.loss = Loss(GapReason.STORE_RESET, end)
        elif target.after < page.pruned:
            result.loss = Loss(None, replace(present, after=page.pruned, last=b""))
        else:
            result.start = present
            for signal in page.signals:
                after = replace(present, after=signal.sequence, last=token(signal.id))
                result.events.append(PendingEvent(_event_of(target.name, signal), after))
        return result


def _is_of_another_store(target: ChannelTarget, page: SignalPage) -> bool:
    """Whether the store was replaced, even by an older copy that has grown since."""
    if (target.store and target.store != page.identity) or target.after > page.newest:
        return True
    return bool(target.last) and page.previous_id != "" and token(page.previous_id) != target.last


def _event_of(channel: str, signal: Signal) -> Event:
    return Event(
        event_id=signal.id,
        kind=EventKind.SIGNAL,
        matched=(Condition.SIGNAL,),
        channel=channel,
        at=format_time(signal.at),
        signal_id=signal.id,
        from_session_id=signal.sender,
        body=signal.body,
    )
