"""The parts of the hub that last as long as the engine does."""

from anyio.abc import TaskGroup

from watchd.hub import joining
from watchd.hub.db.listener import Listener
from watchd.hub.db.pool import Pool
from watchd.hub.db.streams import Streams
from watchd.hub.loader import Surroundings
from watchd.hub.read.following import FollowingSource
from watchd.hub.read.source import HubSource
from watchd.hub.send.outbox import Outbox
from watchd.settings.paths import Home
from watchd.tail.notify import Callback
from watchd.watch.cursor import HubTarget, Watch
from watchd.watch.sources.base import Source


class Hub:
    """Nothing connects until it is used."""

    def __init__(self, home: Home, surroundings: Surroundings, tasks: TaskGroup) -> None:
        self.link = Pool(home)
        self.nudges = Listener(self.link, tasks)
        self.streams = Streams(self.link, tasks)
        self.outbox = Outbox(self.link, self.nudges, surroundings, tasks)
        self._tasks = tasks

    async def leave(self, *, purge: bool) -> int:
        return await joining.leave(self.link, purge=purge)

    def source(self, target: HubTarget, watch: Watch, bell: Callback) -> Source:
        def open_source(target: HubTarget) -> Source:
            return HubSource(target, watch, self.streams, self.nudges, self._tasks, bell)

        return FollowingSource(target, open_source)
