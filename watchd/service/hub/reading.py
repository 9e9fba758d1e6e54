"""`ps`, `list`, `show`, `search` and `prune` over every machine, with the local parameters."""

import os
from typing import Any, Literal

import anyio
from msgspec.structs import replace

from watchd.api.history import Mode, Scope, Show
from watchd.errors import InvalidArgument
from watchd.hub import pruning
from watchd.hub.db.listener import Listener
from watchd.hub.db.pool import Pool
from watchd.hub.read import naming, sessions
from watchd.hub.read.filters import HubFilters
from watchd.hub.read.search import HubSearch
from watchd.hub.send.redaction import project_key_of
from watchd.index.query.queries import validate_query
from watchd.index.query.search import fit_matches
from watchd.service.context import Context
from watchd.service.filters import AS_USUAL, EVERYWHERE, Limit, Offset, OutputOptions, SessionFilter
from watchd.service.maintenance import check_conditions
from watchd.tail.records import scrub
from watchd.util.paging import fit_to_bytes
from watchd.util.projects import ProjectFilter, project_of
from watchd.util.wire import Json


class HubReading:
    def __init__(self, pool: Pool, listener: Listener) -> None:
        self._pool, self._listener = pool, listener

    async def live(self, context: Context) -> Json:
        return {"sessions": await self._marked(context, await sessions.live(self._pool))}

    async def sessions(
        self,
        context: Context,
        where: SessionFilter = EVERYWHERE,
        live: bool = False,
        limit: Limit = 20,
        offset: Offset = 0,
        manner: OutputOptions = AS_USUAL,
    ) -> Json:
        filters, page = await self._filters(context, where), range(offset, offset + limit)
        rows, total = await sessions.latest(self._pool, filters, page, only_live=live)
        rows = fit_to_bytes(await self._marked(context, rows), manner.room)
        rest = {"next_offset": end} if (end := offset + len(rows)) < total else {}
        return {"sessions": rows, "total": total, **rest}

    async def messages(self, context: Context, request: Show) -> Json:
        found = await naming.find_one(self._pool, request.session)
        # Whoever has just heard of a turn's end expects to read it, and prose follows events.
        may_lag = await sessions.may_lag(self._pool, found.number)
        is_behind = may_lag and not await self._listener.ask([found.name], for_prose=True)
        page = await sessions.messages(self._pool, found.number, request)
        [page["session"]] = await self._marked(context, [page["session"]])
        lack = {"incomplete": f"Its latest messages may be still to come from {found.host}."}
        return {**page, **lack} if is_behind else {**page}

    async def search(
        self,
        context: Context,
        query: str,
        mode: Mode = "words",
        scope: Scope = "all",
        where: SessionFilter = EVERYWHERE,
        role: Literal["user", "assistant", "tool", "system"] | None = None,
        exclude_current: bool = False,
        anchor: str | None = None,
        limit: Limit = 10,
        offset: Offset = 0,
        manner: OutputOptions = AS_USUAL,
    ) -> Json:
        if scope in ("tools", "memory") or role == "tool" or anchor is not None:
            raise InvalidArgument(
                "The hub has only prose: tool text, memory files and anchors stay on their own "
                "machines. Search for those there, without --hub."
            )
        own = await context.caller_session() if exclude_current else None
        filters = (await self._filters(context, where))._replace(role=role, without=own and own.id)
        own_key = await anyio.to_thread.run_sync(_key_at, context.caller.cwd)
        search = HubSearch(self._pool, validate_query(query), mode, filters, own_key)
        found, more = await search.sessions(range(offset, offset + limit))
        marked: list[Any] = await self._marked(context, found)
        shown = fit_matches(marked, manner.room)
        rest = {"next_offset": offset + len(shown)} if more or shown != marked else {}
        return {"sessions": shown, **rest, **await self._caveats()}

    async def prune(
        self,
        context: Context,
        where: SessionFilter = EVERYWHERE,
        matching: str | None = None,
        remove: bool = False,
    ) -> Json:
        check_conditions(where != EVERYWHERE, matching)
        filters = (await self._filters(context, where))._replace(with_subagents=True)
        text = None if matching is None else validate_query(matching, "text")
        return {**await pruning.prune(self._pool, filters, text, remove=remove)}

    async def _filters(self, context: Context, where: SessionFilter) -> HubFilters:
        # Another machine may have agents of its own, which this one has not heard of.
        local = replace(where, provider=None, host=None).filters(context)
        if where.provider is not None and not await naming.has_provider(self._pool, where.provider):
            context.places.registry.validate_name(where.provider)
        await naming.check_hosts(self._pool, [] if where.host is None else [where.host])
        name = where.session
        if name == "self":
            name = f"{(await context.known_session(name)).id}@{self._pool.membership.host}"
        project, keys = local.project, []
        if project:
            keys = [where.project, await anyio.to_thread.run_sync(_key_at, project.paths[0])]
            project = ProjectFilter(
                tuple(map(scrub, project.paths)), project.name and scrub(project.name)
            )
        return HubFilters(
            project,
            tuple(scrub(key) for key in keys if key),
            where.provider,
            where.host,
            None if name is None else (await naming.find_one(self._pool, name)).number,
            after=local.after,
            before=local.before,
        )

    async def _marked(self, context: Context, rows: list[Any]) -> list[Any]:
        own = await context.caller_session()
        me = own and (own.id, self._pool.membership.host)
        for row in rows:
            row["is_self"] = (row["session_id"], row["host"]) == me
        return rows

    async def _caveats(self) -> Json:
        machines = await sessions.machines(self._pool)
        unsent = [x["host"] for x in machines if x["unsent"] != 0 and x["state"] != "left"]
        away = [x["host"] for x in machines if x["state"] == "away" and x["host"] not in unsent]
        caveats = {
            "incomplete": unsent and f"History is still to come from {', '.join(unsent)}.",
            "warnings": away and [f"The latest may be missing from {', '.join(away)}: it is away."],
        }
        return {key: value for key, value in caveats.items() if value}


def _key_at(directory: str | None) -> str | None:
    is_here = directory and os.path.isdir(directory)
    return project_key_of(project_of(directory)) if directory and is_here else None
