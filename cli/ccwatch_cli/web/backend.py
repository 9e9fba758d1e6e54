"""The service, for an event loop: the daemon's, or else one of this process's own."""

import math
import time
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, suppress
from typing import Any, Generic, NoReturn, TypeVar, cast

import anyio
import msgspec
from anyio import from_thread, to_thread
from anyio.abc import TaskGroup, TaskStatus

from watchd.client.caller import describe_nobody
from watchd.client.connection import DAEMON_COMMAND, Client, Json
from watchd.errors import ReadOnly, WatchError
from watchd.hub.membership import HUB_AT
from watchd.model import Caller
from watchd.service.context import Report
from watchd.service.decoding import decode_request
from watchd.service.service import open_service
from watchd.settings.paths import Home

T = TypeVar("T")

_RETRY_SECONDS = 30.0  # An attempt to start a daemon can be slow to fail.
_OVER_THE_HUB = frozenset({"live", "sessions", "search", "messages", "arm", "wait"})
_FREE_WAIT = "run `ccwatch wait on TARGET` in the background on a machine that has joined the hub"
#: In place of the database's address, its role and its own words.
_HUB_AWAY = (
    "The hub's database cannot be used just now. Try again later. "
    "Whoever runs this page can see why with `ccwatch hub status`."
)


class OnDemand(Generic[T]):
    """Something that is opened on first use, and stays open as long as the task group."""

    def __init__(self, tasks: TaskGroup, opener: Callable[[], AbstractAsyncContextManager[T]]):
        self._tasks = tasks
        self._opener = opener
        self._opening = anyio.Lock()
        self._value: T | None = None

    async def get(self) -> T:
        async with self._opening:
            if self._value is None:
                with anyio.CancelScope(shield=True):
                    self._value = await self._tasks.start(self._hold)
            assert self._value is not None
            return self._value

    async def _hold(self, task_status: TaskStatus[T]) -> None:
        async with self._opener() as value:
            task_status.started(value)
            await anyio.sleep_forever()


class _NoDaemon(Exception):
    pass


def _refuse(_: Home) -> NoReturn:
    raise _NoDaemon


class Backend:
    is_hub_only = False

    def __init__(self, home: Home, tasks: TaskGroup) -> None:
        self.home = home
        self.nobody = Caller.of(describe_nobody())
        self._local = OnDemand(tasks, lambda: open_service(home))
        self._no_daemon_until = 0.0
        self._threads = anyio.CapacityLimiter(math.inf)  # Long waits must not hold up a page.

    async def ask(self, method: str, /, **params: Any) -> Json:
        return await self.call(self.nobody, method, **params)

    async def call(
        self, caller: Caller, name: str, report: Report | None = None, /, **params: Any
    ) -> Json:
        if time.monotonic() >= self._no_daemon_until:
            with suppress(_NoDaemon):
                return await self._call_daemon(caller, name, report, params)
            self._no_daemon_until = time.monotonic() + _RETRY_SECONDS
        request = decode_request(name, params)
        return cast(Json, await (await self._local.get()).call(caller, request, report))

    async def _call_daemon(
        self, caller: Caller, name: str, report: Report | None, params: Json
    ) -> Json:
        client = Client(self.home, msgspec.to_builtins(caller), DAEMON_COMMAND, _refuse)

        async def pass_on(progress: Json) -> None:
            if report:
                await report(progress)

        def call() -> Json:
            with client:
                return client.call(name, lambda each: from_thread.run(pass_on, each), **params)

        try:
            return await to_thread.run_sync(call, abandon_on_cancel=True, limiter=self._threads)
        finally:
            client.hang_up()


class HubBackend(Backend):
    """Whatever a page or a tool asks for, it reaches only the hub, and only to read."""

    is_hub_only = True

    async def call(
        self, caller: Caller, name: str, report: Report | None = None, /, **params: Any
    ) -> Json:
        if name == "whoami":
            return {"free_wait": _FREE_WAIT}
        if name != "hub_status" and name not in _OVER_THE_HUB:
            raise ReadOnly("This server only reads the hub. Use ccwatch on your own machine.")

        async def pass_on(progress: Json) -> None:
            if report:
                await report(_for_the_team(progress))

        try:
            if name == "hub_status":
                status = await super().call(caller, name)
                return _for_the_team({key: status[key] for key in status.keys() - {"url", "only"}})
            return _for_the_team(
                await super().call(caller, name, pass_on, **params | {"hub": True})
            )
        except WatchError as error:
            raise WatchError.from_json(error.as_json() | {"message": _told(str(error))}) from None


def _for_the_team(result: Json) -> Json:
    """Only ccwatch's own words are changed. A session may say anything."""
    told = {key: _told(result[key]) for key in ("problem", "warning") if result.get(key)}
    lists: Json = {"warnings": _told, "targets": _for_the_team}
    return result | told | {k: [*map(f, result[k])] for k, f in lists.items() if result.get(k)}


def _told(message: str) -> str:
    return _HUB_AWAY if HUB_AT in message else message
