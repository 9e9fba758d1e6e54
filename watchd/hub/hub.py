"""The parts of the hub that last as long as the engine does."""

from collections.abc import Awaitable, Sequence
from typing import TypeVar

import anyio

from watchd.api.live import RecentSignal, SessionLabels
from watchd.api.signals import ChannelInfo
from watchd.errors import Unavailable
from watchd.hub import joining
from watchd.hub.db.listener import Listener
from watchd.hub.db.pool import Pool
from watchd.hub.db.streams import Streams
from watchd.hub.local import LocalParts
from watchd.hub.payloads import RemoteSession
from watchd.hub.read import naming, overview
from watchd.hub.read.arming import HubArming
from watchd.hub.read.source import HubSource
from watchd.hub.send.outbox import Outbox
from watchd.tail.notify import Callback
from watchd.watch.cursor import HubTarget, Watch
from watchd.watch.sources.base import Source

T = TypeVar("T")
_BRIEF_SECONDS, _RETRY_SECONDS = 1.5, 0.5


class Hub:
    """A joined machine's connections and senders. Nothing connects until it is used."""

    def __init__(self, local: LocalParts) -> None:
        self.pool = Pool(local.home)
        self.listener = Listener(self.pool, local.tasks)
        self.streams = Streams(self.pool, local.tasks)
        self.arming = HubArming(self.pool, self.streams, self.listener)
        self.outbox = Outbox(self.pool, self.listener, local)

    async def leave(self, *, purge: bool) -> int:
        return await joining.leave(self.pool, purge=purge)

    async def look_up(self, names: Sequence[str]) -> list[RemoteSession]:
        return await naming.look_up(self.pool, names)

    async def labels(self, names: Sequence[str]) -> SessionLabels:
        return await overview.labels(self.pool, names)

    async def latest_signals(self, limit: int) -> list[RecentSignal]:
        return await overview.latest_signals(self.pool, limit)

    async def channels(self) -> list[ChannelInfo]:
        return await overview.channels(self.pool)

    async def briefly(self, question: Awaitable[T]) -> T:
        """For an answer that is mostly local, and that a hub which is away must not hold up."""
        with anyio.move_on_after(_RETRY_SECONDS if self.pool.last_error else _BRIEF_SECONDS):
            return await question
        raise Unavailable("The hub has not answered in time. See `ccwatch hub status`.")

    def source(self, target: HubTarget, watch: Watch, on_change: Callback) -> Source:
        return HubSource(target, watch, self.streams, self.listener, on_change)
