"""The parts of the hub that last as long as the engine does."""

from anyio.abc import TaskGroup

from watchd.hub import joining
from watchd.hub.db.listener import Listener
from watchd.hub.db.pool import Pool
from watchd.hub.db.streams import Streams
from watchd.hub.read.following import FollowingHubSource
from watchd.hub.read.source import HubSource
from watchd.hub.send.outbox import Outbox
from watchd.hub.send.publisher import FindScope
from watchd.index.ingest.indexer import Indexer
from watchd.settings.paths import Home
from watchd.tail.notify import Callback
from watchd.watch.cursor import HubTarget, Watch
from watchd.watch.sources.base import Source
from watchd.watch.subscriptions import Subscriptions


class Hub:
    """A joined machine's connections and senders. Nothing connects until it is used."""

    def __init__(
        self,
        home: Home,
        subscriptions: Subscriptions,
        indexer: Indexer,
        find_scope: FindScope,
        tasks: TaskGroup,
    ) -> None:
        self.pool = Pool(home)
        self.listener = Listener(self.pool, tasks)
        self.streams = Streams(self.pool, tasks)
        self.outbox = Outbox(self.pool, self.listener, subscriptions, indexer, find_scope, tasks)
        self._tasks = tasks

    async def leave(self, *, purge: bool) -> int:
        return await joining.leave(self.pool, purge=purge)

    def source(self, target: HubTarget, watch: Watch, on_change: Callback) -> Source:
        def open_source(target: HubTarget) -> Source:
            return HubSource(target, watch, self.streams, self.listener, self._tasks, on_change)

        return FollowingHubSource(target, open_source)
