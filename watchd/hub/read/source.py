"""Reading a session elsewhere, or a `hub:` channel, for one waiter.

A read never waits for the database, which may be away while the wait's other targets are not.
"""

from dataclasses import dataclass, replace

import anyio
from anyio.abc import TaskGroup

from watchd.errors import Unavailable, WatchError
from watchd.hub.db.listener import Listener
from watchd.hub.db.streams import StreamPage, StreamQuery, Streams
from watchd.hub.membership import HubRefused
from watchd.hub.payloads import GAP, MOVE
from watchd.hub.read import work
from watchd.hub.read.page_reader import PageReader, target_status_of
from watchd.hub.read.staleness import Staleness
from watchd.model import Condition
from watchd.tail.notify import Callback
from watchd.watch.cursor import HubTarget, Watch, is_channel
from watchd.watch.sources.base import ReadResult

_LOGGED = (Condition.SIGNAL, Condition.MESSAGE, Condition.TURN_END)
# Transcripts that name each other as their continuation must not keep a wait going round.
_MOST_MOVES = 20


@dataclass(eq=False)
class HubSource:
    """Fetches its stream's next page in the background, at each notification.

    If its session goes on in another, it hands all later reads to a source for that one.
    """

    target: HubTarget
    watch: Watch
    streams: Streams
    listener: Listener
    on_change: Callback
    moves: int = 0

    def __post_init__(self) -> None:
        self._kinds = (GAP, *(each.value for each in _LOGGED if self.watch.wants(each)))
        if self.watch.wants(Condition.DONE):
            self._kinds += (*work.WORK_ENDS, MOVE)
        self._successor: HubSource | None = None
        self._page: StreamPage | None = None
        self._staleness: Staleness | None = None
        self._failure: WatchError | None = None
        self._notified = anyio.Event()
        self._cancel_scope = anyio.CancelScope()
        self.listener.listen(self.target.name, self._notify)
        self.listener.tasks.start_soon(self._run)

    def close(self) -> None:
        self._cancel_scope.cancel()
        self.listener.leave(self.target.name, self._notify)
        if self._successor:
            self._successor.close()

    async def read(self, target: HubTarget, as_of: float) -> ReadResult:
        if self._successor:
            return await self._successor.read(target, as_of)
        result = self._read(target)
        moved, result.found = result.found, None
        if isinstance(moved, HubTarget) and self.moves < _MOST_MOVES:
            self.close()
            self._successor = replace(self, target=moved, moves=self.moves + 1)
            result = await self._successor.read(moved, as_of)
            result.found = moved
        return result

    def _read(self, target: HubTarget) -> ReadResult:
        page, staleness, failure = self._page, self._staleness, self._failure
        if failure and (isinstance(failure, HubRefused) or not isinstance(failure, Unavailable)):
            raise failure
        if page is None or staleness is None or failure:
            status = target_status_of(target, page, is_heard=False)
            if failure:
                status["warning"] = str(failure)
            return ReadResult(status, target, is_due_soon=not failure)
        reader = PageReader(page, staleness, self.watch)
        result = reader.read(target)
        assert isinstance(result.start, HubTarget)
        self.target = result.start
        if reader.needs_next_page:
            self._notify()
        return result

    def _notify(self) -> None:
        self._notified.set()

    async def _run(self) -> None:
        with self._cancel_scope:
            async with anyio.create_task_group() as tasks:
                while True:
                    self._notified = anyio.Event()
                    await self._fetch(tasks)
                    self.on_change()
                    await self._notified.wait()

    async def _fetch(self, tasks: TaskGroup) -> None:
        staleness, reply = self._staleness, self._staleness.newest if self._staleness else None
        phrase = self.watch.phrase if self.watch.wants(Condition.PHRASE) else ""
        target, ignoring, kinds = self.target, self.watch.ignore_background, self._kinds
        query = StreamQuery(target.name, target.after, kinds, phrase, ignoring, target.skips_before)
        try:
            page = self._page = await self.streams.page(query)
        except WatchError as error:
            self._failure = error
            return
        self._failure = None
        if staleness and (staleness.first.identity, staleness.first.id) == (page.identity, page.id):
            staleness.reply = reply
            return
        if staleness:
            staleness.asking.cancel()
        self._staleness = Staleness(page)
        if not is_channel(self.target):
            asking = self._staleness.keep_asking
            tasks.start_soon(asking, self.listener, target.name, self.watch, self._notify)
