"""What the hub's code uses of the rest of the engine. Nothing here needs the `hub` extra."""

from collections.abc import Awaitable, Callable
from typing import NamedTuple

from anyio.abc import TaskGroup

from watchd.index.ingest.indexer import Indexer
from watchd.settings.paths import Home
from watchd.watch.scope import ProviderScope
from watchd.watch.subscriptions import Subscriptions


class LocalParts(NamedTuple):
    """The parts through which this machine's own sessions are read."""

    home: Home
    subscriptions: Subscriptions
    indexer: Indexer
    find_scope: Callable[[], Awaitable[ProviderScope]]
    tasks: TaskGroup
