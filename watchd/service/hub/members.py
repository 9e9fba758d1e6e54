"""Joining a hub, saying how it stands, and catching it up."""

import time

from msgspec.structs import replace

from watchd.api.admin.hub import HubJoin, HubJoinResult, HubStatus, HubStatusResult, HubSync
from watchd.errors import InvalidArgument, Unavailable, quoted
from watchd.hub import joining
from watchd.hub.db import connect
from watchd.hub.hub import Hub
from watchd.hub.membership import Membership
from watchd.hub.read import sessions
from watchd.hub.send.redaction import is_project_shared
from watchd.index.index import Index
from watchd.service.context import Context
from watchd.util.projects import ProjectFilter


class HubMembers:
    """The handlers of `hub join`, `hub status` and `hub sync`."""

    def __init__(self, hub: Hub, index: Index) -> None:
        self._hub, self._index, self._home = hub, index, hub.pool.home

    async def hub_join(self, context: Context, request: HubJoin) -> HubJoinResult:
        connection = connect.parameters_of(request.url, context.caller.absolute)
        projects = None if request.only is None else [_project(x, context) for x in request.only]
        membership = joining.propose_membership(self._home, connection, request.name, projects)
        before = Membership.load_if_sound(self._home)
        withheld = await joining.join(self._home, membership, request)
        warnings = await self._check_projects(context, membership)
        if withheld:
            warnings.append(
                f"The hub keeps what it has of {withheld:,} sessions outside --only. "
                "`ccwatch prune --hub --host HOST --project PATH` removes their text."
            )
        if before and before.machine != membership.machine:
            warnings.append(
                f"This home is a copy, or has moved, so the name {before.host} stays with its "
                "original. To have that name here, join with it and --take-over."
            )
        if before and before.address != membership.address:
            warnings.append(
                f"If {before.address} is another hub, it keeps this machine's name and history. "
                "To free them, run `ccwatch hub leave --purge` first."
            )
        return {
            "host": membership.host,
            "url": membership.address,
            "only": list(membership.only),
            "joined": request.commit,
            "warnings": warnings,
        }

    async def _check_projects(self, context: Context, membership: Membership) -> list[str]:
        """A misspelt project would be left out without a word."""
        if not (membership.only and self._index.indexer.database.path.exists()):
            return []
        places = await self._index.directories(context.scope.providers)
        return [
            f"No session here is in {quoted(each)} yet. Check its spelling."
            for each in membership.only
            if places is not None
            and not any(is_project_shared(replace(membership, only=(each,)), *x) for x in places)
        ]

    async def hub_status(self, context: Context, request: HubStatus) -> HubStatusResult:
        pool, outbox = self._hub.pool, self._hub.outbox
        status: HubStatusResult = {
            "host": pool.membership.host,
            "url": pool.membership.address,
            "only": list(pool.membership.only),
            "joined": True,
            "connected": True,
        }
        try:
            await pool.rows("SELECT 1")
            await outbox.settle()
            machines = await sessions.machines(pool)
        except Unavailable as error:
            return {**status, "connected": False, "problem": str(error)}
        if problem := outbox.last_error or self._index.indexer.failure:
            status["problem"] = str(problem)
        return {**status, "unsent": outbox.unsent, "hosts": machines}

    async def hub_sync(self, context: Context, request: HubSync) -> HubStatusResult:
        began = time.monotonic()
        await self._hub.outbox.sync(context.report)
        status = await self.hub_status(context, HubStatus())
        return {**status, "seconds": round(time.monotonic() - began, 3)}


def _project(given: str, context: Context) -> str:
    if not given.strip():
        raise InvalidArgument("--only is empty. If it came from a variable, check that.")
    project = ProjectFilter.of(given, context.caller)
    return project.name or project.paths[0]
