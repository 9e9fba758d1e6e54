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
from watchd.hub.read.page_reader import PageReader, view_of
from watchd.hub.read.staleness import Staleness
from watchd.model import (
    Condition,
)
from watchd.tail.notify import Callback
from watchd.watch.cursor import HubTarget, Watch, is_channel
from watchd.watch.sources.base import ReadResult

_LOGGED = (Condition.SIGNAL, Condition.MESSAGE, Condition.TURN_END)


class HubSource:
    def __init__(
        self,
        target: HubTarget,
        watch: Watch,
        streams: Streams,
        listener: Listener,
        tasks: TaskGroup,
        bell: Callback,
    ) -> None:
        self._target, self._watch, self._bell = target, watch, bell
        self._streams, self._listener = streams, listener
        self._kinds = (GAP, *(each.value for each in _LOGGED if watch.wants(each)))
        if watch.wants(Condition.DONE):
            self._kinds += (*work.WORK_ENDS, MOVE)
        self._page: StreamPage | None = None
        self._doubt: Staleness | None = None
        self._trouble: WatchError | None = None
        self._nudged = anyio.Event()
        self._life = anyio.CancelScope()
        listener.listen(target.name, self._nudge)
        tasks.start_soon(self._run)

    def close(self) -> None:
        self._life.cancel()
        self._listener.leave(self._target.name, self._nudge)

    async def read(self, target: HubTarget, as_of: float) -> ReadResult:
        page, doubt, trouble = self._page, self._doubt, self._trouble
        if trouble and (isinstance(trouble, HubRefused) or not isinstance(trouble, Unavailable)):
            raise trouble
        if page is None or doubt is None or trouble:
            view = view_of(target, page, is_heard=False)
            warning = {"warning": str(trouble)} if trouble else {}
            return ReadResult(view | warning, target, is_due_soon=not trouble)
        reader = PageReader(page, doubt, self._watch)
        reading = reader.read(target)
        assert isinstance(reading.start, HubTarget)
        self._target = reading.start
        if reader.needs_next_page:
            self._nudge()
        return reading

    def _nudge(self) -> None:
        self._nudged.set()

    async def _run(self) -> None:
        with self._life:
            async with anyio.create_task_group() as tasks:
                while True:
                    self._nudged = anyio.Event()
                    await self._fetch(tasks)
                    self._bell()
                    await self._nudged.wait()

    async def _fetch(self, tasks: TaskGroup) -> None:
        doubt, reply = self._doubt, self._doubt.newest if self._doubt else None
        phrase = self._watch.phrase if self._watch.wants(Condition.PHRASE) else ""
        target, ignoring = self._target, self._watch.ignore_background
        want = StreamQuery(
            target.name, target.after, self._kinds, phrase, ignoring, target.skips_before
        )
        try:
            page = self._page = await self._streams.page(want)
        except WatchError as error:
            self._trouble = error
            return
        self._trouble = None
        if doubt and (doubt.first.identity, doubt.first.id) == (page.identity, page.id):
            doubt.reply = reply
            return
        if doubt:
            doubt.asking.cancel()
        self._doubt = Staleness(page)
        if not is_channel(self._target):
            asking = self._doubt.keep_asking
            tasks.start_soon(asking, self._listener, target.name, self._watch, self._nudge)
