"""Naming the sessions that a list of watches or of signals refers to."""

import time
from collections.abc import Awaitable, Callable, Iterable, Sequence
from contextlib import suppress
from functools import partial

import anyio

from watchd.api.live import SessionLabel, SessionLabels
from watchd.errors import WatchError
from watchd.hub.loader import LazyHub
from watchd.service.context import Context
from watchd.watch.overview.labels import LocalLabels, find_all
from watchd.watch.overview.live import Waits
from watchd.workers.own_processes import is_idle_since_stop

_READ_SECONDS = 2.0


class Labels:
    """A session that cannot be found, or not in time, gets no label, and is shown by its id."""

    def __init__(self, hub: LazyHub, waits: Callable[[Context], Awaitable[Waits]]) -> None:
        self._hub, self._waits, self._local = hub, waits, LocalLabels()

    async def of(self, context: Context, names: Iterable[str]) -> SessionLabels:
        """Each name is an id or ``ID@HOST``. Those that matter most are to come first."""
        wanted = list(dict.fromkeys(names))
        if not wanted:
            return {}
        waits, here = await self._waits(context), [each for each in wanted if "@" not in each]
        labels = await anyio.to_thread.run_sync(self._of_local, context, here, waits)
        if away := [each for each in wanted if "@" in each]:
            with suppress(WatchError):
                hub = await self._hub.open()
                labels |= await hub.briefly(hub.labels(away))
        return labels

    def _of_local(self, context: Context, ids: Sequence[str], waits: Waits) -> SessionLabels:
        scope, give_up_at = context.scope, time.monotonic() + _READ_SECONDS
        is_stopped, labels = partial(is_idle_since_stop, scope), dict[str, SessionLabel]()
        for name, session in find_all(ids, scope, context.as_of).items():
            with scope.errors.of(session.provider):
                labels[name] = self._local.of(
                    session, context.as_of, waits, is_stopped, masks=context.masks
                )
            if time.monotonic() > give_up_at:
                break
        for name in ids:
            if given := scope.workers.name_of(name):
                labels.setdefault(name, {"session_id": name})["name"] = given
        return labels
