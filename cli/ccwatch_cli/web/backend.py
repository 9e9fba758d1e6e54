"""How the pages and the tools make requests."""

from collections.abc import Callable
from contextlib import AbstractAsyncContextManager
from dataclasses import replace
from typing import Any, Generic, TypeVar, cast

import anyio
import msgspec
from anyio.abc import TaskGroup, TaskStatus

from watchd.api.history import ListSessions, Search, Show
from watchd.api.hub import HubStatus
from watchd.api.live import Ps
from watchd.api.request import R, Request
from watchd.api.waits import Arm, Wait
from watchd.api.watches import WhoAmI, WhoAmIResult
from watchd.client.async_calls import AsyncBaseClient
from watchd.client.caller import describe_nobody
from watchd.errors import ReadOnly, WatchError
from watchd.hub.membership import HUB_AT
from watchd.model import Caller
from watchd.service.context import Report
from watchd.service.decoding import decode_request
from watchd.util.wire import Json

T = TypeVar("T")

_OVER_THE_HUB = (Ps, ListSessions, Search, Show, Arm, Wait)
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


class Backend:
    """Makes requests as a caller that is in no agent's session."""

    is_hub_only = False

    def __init__(self, client: AsyncBaseClient) -> None:
        self.home = client.home
        self.nobody = Caller.of(describe_nobody())
        self._client = client

    async def ask(self, method: str, /, **params: Any) -> Json:
        return cast(Json, await self.call(self.nobody, decode_request(method, params)))

    async def call(self, caller: Caller, request: Request[R], report: Report | None = None) -> R:
        return await self._client.call(request, report, caller=msgspec.to_builtins(caller))


class HubBackend(Backend):
    """Whatever a page or a tool asks for, it reaches only the hub, and only to read."""

    is_hub_only = True

    async def call(self, caller: Caller, request: Request[R], report: Report | None = None) -> R:
        if isinstance(request, WhoAmI):
            return cast(R, WhoAmIResult(free_wait=_FREE_WAIT))
        if isinstance(request, _OVER_THE_HUB):
            request = cast(Request[R], replace(request, hub=True))
        elif not isinstance(request, HubStatus):
            raise ReadOnly("This server only reads the hub. Use ccwatch on your own machine.")
        try:
            result = cast(Json, await super().call(caller, request, report))
        except WatchError as error:
            raise WatchError.from_json(error.as_json() | {"message": _told(str(error))}) from None
        if isinstance(request, HubStatus):
            result = {key: result[key] for key in result.keys() - {"url", "only"}}
        return cast(R, _for_the_team(result))


def _for_the_team(result: Json) -> Json:
    """Only ccwatch's own words are changed. A session may say anything."""
    told = {key: _told(result[key]) for key in ("problem", "warning") if result.get(key)}
    lists: Json = {"warnings": _told, "targets": _for_the_team}
    return result | told | {k: [*map(f, result[k])] for k, f in lists.items() if result.get(k)}


def _told(message: str) -> str:
    return _HUB_AWAY if HUB_AT in message else message
