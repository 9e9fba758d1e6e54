"""Reading a session elsewhere, or a `hub:` channel, for one waiter.

A read never waits for the database, which may be away while the wait's other targets are not.
"""

import anyio
from anyio.abc import TaskGroup

from watchd.errors import Unavailable, WatchError
from watchd.hub.db.listener import Listener
from watchd.hub.db.streams import StreamPage, StreamQuery, Streams
from watchd.hub.membership import HubRefused
from watchd.hub.messages import GAP, MOVE
from watchd.hub.read import work
from watchd.hub.read.page_reader import PageReader, target_status_of
from watchd.hub.read.staleness import Staleness
from watchd.model import Condition
from watchd.tail.notify import Callback
from watchd.watch.cursor import HubTarget, Watch, is_channel
from watchd.watch.sources.base import ReadResult

_LOGGED = (Condition.SIGNAL, Condition.MESSAGE, Condition.TURN_END)


class HubSource:
    """Fetches its stream's next page in the background, at each notification."""

    def __init__(
        self,
        target: HubTarget,
        watch: Watch,
        streams: Streams,
        listener: Listener,
        tasks: TaskGroup,
        on_change: Callback,
    ) -> None:
        self._target, self._watch, self._on_change = target, watch, on_change
        self._streams, self._listener = streams, listener
        self._kinds = (GAP, *(each.value for each in _LOGGED if watch.wants(each)))
        if watch.wants(Condition.DONE):
            self._kinds += (*work.WORK_ENDS, MOVE)
        self._page: StreamPage | None = None
        self._staleness: Staleness | None = None
        self._failure: WatchError | None = None
        self._notified = anyio.Event()
        self._cancel_scope = anyio.CancelScope()
        listener.listen(target.name, self._notify)
        tasks.start_soon(self._run)

    def close(self) -> None:
        self._cancel_scope.cancel()
        self._listener.leave(self._target.name, self._notify)

    async def read(self, target: HubTarget, as_of: float) -> ReadResult:
        page, staleness, failure = self._page, self._staleness, self._failure
        if failure and (isinstance(failure, HubRefused) or not isinstance(failure, Unavailable)):
            raise failure
        if page is None or staleness is None or failure:
            status = target_status_of(target, page, is_heard=False)
            if failure:
                status["warning"] = str(failure)
            return ReadResult(status, target, is_due_soon=not failure)
        reader = PageReader(page, staleness, self._watch)
        result = reader.read(target)
        assert isinstance(result.start, HubTarget)
        self._target = result.start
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
                    self._on_change()
                    await self._notified.wait()

    async def _fetch(self, tasks: TaskGroup) -> None:
        staleness, reply = self._staleness, self._staleness.newest if self._staleness else None
        phrase = self._watch.phrase if self._watch.wants(Condition.PHRASE) else ""
        target, ignoring = self._target, self._watch.ignore_background
        query = StreamQuery(
            target.name, target.after, self._kinds, phrase, ignoring, target.skips_before
        )
        try:
            page = self._page = await self._streams.page(query)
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
        if not is_channel(self._target):
            asking = self._staleness.keep_asking
            tasks.start_soon(asking, self._listener, target.name, self._watch, self._notify)
