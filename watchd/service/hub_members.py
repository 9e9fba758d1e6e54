"""Joining a hub, saying how it stands, catching it up, and leaving it."""

import time

from watchd.errors import InvalidArgument, Unavailable, WatchError
from watchd.hub import catalogue, dialling, joining
from watchd.hub.hub import Hub
from watchd.hub.membership import Membership
from watchd.index.desk import Desk
from watchd.projects import ProjectFilter
from watchd.service.context import Context
from watchd.watch.results import Json

_STILL_NAMED = (
    "The hub could not be told, so it keeps this machine's name and sessions. "
    "To have the name again, join with --take-over."
)


class HubMembers:
    def __init__(self, hub: Hub, desk: Desk) -> None:
        self._hub, self._desk, self._home = hub, desk, hub.link.home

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
        connection = dialling.parameters_of(url, context.caller.absolute)
        projects = None if only is None else [_project(each, context) for each in only]
        membership = joining.proposed(self._home, connection, name, projects)
        await joining.join(self._home, membership, take_over=take_over, commit=commit)
        return _described(membership) | {"joined": commit}

    async def status(self, context: Context) -> Json:
        link, outbox = self._hub.link, self._hub.outbox
        fields = _described(link.membership) | {"joined": True}
        try:
            machines = await catalogue.machines(link)
        except Unavailable as error:
            return fields | {"connected": False, "problem": str(error)}
        trouble = outbox.trouble or self._desk.keeper.failure
        problem = {"problem": str(trouble)} if trouble else {}
        return fields | {"connected": True, "unsent": outbox.unsent, **problem, "hosts": machines}

    async def sync(self, context: Context) -> Json:
        began = time.monotonic()
        await self._hub.outbox.sync(context.report)
        return await self.status(context) | {"seconds": round(time.monotonic() - began, 3)}

    async def leave(self, context: Context, purge: bool = False) -> Json:
        removed, warnings = 0, []
        try:
            removed = await joining.leave(self._hub.link, purge=purge)
        except WatchError:
            if purge or not self._home.hub.exists():
                raise
            warnings.append(_STILL_NAMED)
        Membership.forget(self._home)
        return {"joined": False, "removed_sessions": removed, "warnings": warnings}


def _project(given: str, context: Context) -> str:
    if not given.strip():
        raise InvalidArgument("--only is empty. If it came from a variable, check that.")
    project = ProjectFilter.of(given, context.caller)
    return project.name or project.paths[0]


def _described(membership: Membership) -> Json:
    return {"host": membership.host, "url": membership.address, "only": list(membership.only)}
