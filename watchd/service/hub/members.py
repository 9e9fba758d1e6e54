"""Joining a hub, saying how it stands, and catching it up."""

import time

from msgspec.structs import replace

from watchd.errors import InvalidArgument, Unavailable, quoted
from watchd.hub import joining
from watchd.hub.db import connect
from watchd.hub.hub import Hub
from watchd.hub.loader import LazyHub
from watchd.hub.membership import Membership
from watchd.hub.read import sessions
from watchd.hub.send.redaction import is_project_shared
from watchd.index.index import Index
from watchd.service.context import Context
from watchd.util.projects import ProjectFilter
from watchd.util.wire import Json


class HubMembers:
    def __init__(self, hub: Hub, gate: LazyHub, desk: Index) -> None:
        self._hub, self._gate, self._desk, self._home = hub, gate, desk, gate.home

    async def join(
        self,
        context: Context,
        url: str,
        name: str | None,
        only: list[str] | None,
        take_over: bool = False,
        commit: bool = False,
    ) -> Json:
        """Without ``commit``, only says what would be. Without ``only``, an earlier one holds."""
        connection = connect.parameters_of(url, context.caller.absolute)
        projects = None if only is None else [_project(each, context) for each in only]
        membership = joining.propose_membership(self._home, connection, name, projects)
        before = self._gate.membership
        withheld = await joining.join(self._home, membership, take_over=take_over, commit=commit)
        warnings = await self._unmatched(context, membership)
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
        return _described(membership) | {"joined": commit, "warnings": warnings}

    async def _unmatched(self, context: Context, membership: Membership) -> list[str]:
        """A misspelt project would be left out without a word."""
        if not (membership.only and self._desk.indexer.database.path.exists()):
            return []
        places = await self._desk.directories(context.places.providers)
        return [
            f"No session here is in {quoted(each)} yet. Check its spelling."
            for each in membership.only
            if places is not None
            and not any(is_project_shared(replace(membership, only=(each,)), *x) for x in places)
        ]

    async def status(self, context: Context) -> Json:
        pool, outbox = self._hub.pool, self._hub.outbox
        fields = _described(pool.membership) | {"joined": True}
        try:
            await pool.rows("SELECT 1")
            await outbox.settle()
            machines = await sessions.machines(pool)
        except Unavailable as error:
            return fields | {"connected": False, "problem": str(error)}
        trouble = outbox.last_error or self._desk.indexer.failure
        problem = {"problem": str(trouble)} if trouble else {}
        return fields | {"connected": True, "unsent": outbox.unsent, **problem, "hosts": machines}

    async def sync(self, context: Context) -> Json:
        began = time.monotonic()
        await self._hub.outbox.sync(context.report)
        return await self.status(context) | {"seconds": round(time.monotonic() - began, 3)}


def _project(given: str, context: Context) -> str:
    if not given.strip():
        raise InvalidArgument("--only is empty. If it came from a variable, check that.")
    project = ProjectFilter.of(given, context.caller)
    return project.name or project.paths[0]


def _described(membership: Membership) -> Json:
    return {"host": membership.host, "url": membership.address, "only": list(membership.only)}
