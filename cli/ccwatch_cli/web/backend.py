"""How the pages and the tools make requests."""

from dataclasses import replace
from typing import cast

import msgspec

from watchd.api.admin.hub import HubStatus
from watchd.api.events import TargetInfo
from watchd.api.history import ListProjects, ListSessions, Search, Show
from watchd.api.live import Ps, PsResult, RecentSignals
from watchd.api.progress import Report
from watchd.api.request import Caveats, R, Request
from watchd.api.waits import Arm, Wait
from watchd.api.watches import WhoAmI, WhoAmIResult
from watchd.client.async_calls import AsyncBaseClient
from watchd.client.caller import describe_nobody
from watchd.errors import ReadOnly, WatchError
from watchd.hub.membership import HUB_AT
from watchd.model import Caller

_FREE_WAIT = "run `ccwatch wait on TARGET` in the background on a machine that has joined the hub"
#: Visitors get this in place of an error that names the database's address or role.
_HUB_AWAY = (
    "The hub's database cannot be used just now. Try again later. "
    "Whoever runs this page can see why with `ccwatch hub status`."
)


class Backend:
    """Makes requests as a caller that is in no agent's session."""

    is_hub_only = False

    def __init__(self, client: AsyncBaseClient) -> None:
        self.home = client.home
        self.nobody = Caller.of(describe_nobody() | {"face": "web"})
        self._client = client

    async def call(self, caller: Caller, request: Request[R], report: Report | None = None) -> R:
        return await self._client.call(request, report, caller=msgspec.to_builtins(caller))


class HubBackend(Backend):
    """The backend of `serve --hub`. It allows only reading, and only from the hub."""

    is_hub_only = True

    async def call(self, caller: Caller, request: Request[R], report: Report | None = None) -> R:
        try:
            return cast(R, await self._read_hub(caller, request, report))
        except WatchError as error:
            raise WatchError.from_json(error.as_json() | {"message": _redact(str(error))}) from None

    async def _read_hub(
        self, caller: Caller, request: Request[object], report: Report | None
    ) -> object:
        """Only ccwatch's own words are redacted. A session may say anything."""
        match request:
            case WhoAmI():
                return WhoAmIResult(free_wait=_FREE_WAIT)
            case HubStatus():
                status = await super().call(caller, request)
                status["url"], status["only"] = "", []
                if "problem" in status:
                    status["problem"] = _redact(status["problem"])
                return status
            case Ps() | ListSessions() | Search() | Show():
                reading: Request[PsResult | Caveats] = replace(request, hub=True)
                found = await super().call(caller, reading, report)
                if "warnings" in found:
                    found["warnings"] = [*map(_redact, found["warnings"])]
                return found
            case ListProjects() | RecentSignals():
                return await super().call(caller, replace(request, hub=True))
            case Arm():
                armed = await super().call(caller, replace(request, hub=True), report)
                armed["warnings"] = [*map(_redact, armed["warnings"])]
                _redact_targets(armed["targets"])
                return armed
            case Wait():
                waited = await super().call(caller, replace(request, hub=True), report)
                _redact_targets(waited.get("targets", []))
                return waited
        raise ReadOnly("This server only reads the hub. Use ccwatch on your own machine.")


def _redact_targets(targets: list[TargetInfo]) -> None:
    for target in targets:
        if "warning" in target:
            target["warning"] = _redact(target["warning"])


def _redact(message: str) -> str:
    return _HUB_AWAY if HUB_AT in message else message
