"""`ps`, `list`, `show`, `search` and `prune` over every machine."""

import os
from dataclasses import replace
from typing import TypeVar

import anyio

from watchd import next_steps
from watchd.api import history
from watchd.api.admin.maintenance import Prune, PruneResult
from watchd.api.live import LiveSession, Ps, PsResult, RecentSignals, RecentSignalsResult
from watchd.api.request import Caveats
from watchd.errors import InvalidArgument, NotFound
from watchd.hub import pruning
from watchd.hub.db.listener import Listener
from watchd.hub.db.pool import Pool
from watchd.hub.read import naming, overview, sessions
from watchd.hub.read.filters import HubFilters
from watchd.hub.read.search import HubSearch
from watchd.hub.send.redaction import project_key_of
from watchd.index.query.queries import validate_query
from watchd.index.query.search import fit_matches
from watchd.service.context import Context
from watchd.service.filters import describe_projects, parse_filters
from watchd.service.history import check_conditions
from watchd.tail.records import scrub
from watchd.util.paging import byte_limit, fit_to_bytes, next_offset
from watchd.util.projects import ProjectFilter, project_of

#: In the class, `list` is a handler.
Warnings = list[str]
Rows = TypeVar("Rows", list[LiveSession], list[history.SessionInfo], list[history.SearchHit])


class HubReading:
    """The handlers of the requests that read, when they have ``hub``."""

    def __init__(self, pool: Pool, listener: Listener) -> None:
        self._pool, self._listener = pool, listener

    async def ps(self, context: Context, request: Ps) -> PsResult:
        live, (ended, left_out) = await sessions.live(self._pool), await sessions.ended(self._pool)
        # One that ends between the two questions is in both answers.
        gone = {(row["session_id"], row["host"]) for row in ended}
        live = [row for row in live if (row["session_id"], row["host"]) not in gone]
        result: PsResult = {"sessions": await self._mark_own(context, live)}
        if ended:
            result["ended"] = await self._mark_own(context, ended)
        if left_out:
            result["ended_left_out"] = left_out
        return result

    async def recent_signals(self, context: Context, request: RecentSignals) -> RecentSignalsResult:
        signals = await overview.latest_signals(self._pool, request.limit)
        senders = [each["from_session_id"] for each in signals if "from_session_id" in each]
        return {"signals": signals, "labels": await overview.labels(self._pool, senders)}

    async def list(self, context: Context, request: history.ListSessions) -> history.ListResult:
        (filters, warnings), offset = await self._for_reading(context, request), request.offset
        page = range(offset, offset + request.limit)
        rows, total = await sessions.latest(self._pool, filters, page, only_live=request.live)
        rows = await self._mark_own(context, rows)
        rows = fit_to_bytes(rows, byte_limit(request.bounded, request.page_bytes))
        result: history.ListResult = {"sessions": rows, "total": total}
        if warnings:
            result["warnings"] = warnings
        return {**result, **next_offset(offset + len(rows), total)}

    async def projects(
        self, context: Context, request: history.ListProjects
    ) -> history.ProjectsResult:
        return describe_projects(await naming.projects(self._pool))

    async def show(self, context: Context, request: history.Show) -> history.ShowResult:
        try:
            found = await naming.find_one(self._pool, request.session)
        except NotFound:
            if empty := await sessions.unwritten_page(self._pool, request):
                await self._mark_own(context, [empty["session"]])
                return empty
            raise
        # Whoever has just heard of a turn's end expects to read it, and prose follows events.
        may_lag = await sessions.may_lag(self._pool, found.number)
        is_behind = may_lag and not await self._listener.ask([found.name], for_prose=True)
        page = await sessions.messages(self._pool, found.number, request)
        await self._mark_own(context, [page["session"]])
        if is_behind:
            page["incomplete"] = f"Its latest messages may be still to come from {found.host}."
        return page

    async def search(self, context: Context, request: history.Search) -> history.SearchResult:
        role, offset = request.role, request.offset
        if request.scope in ("tools", "memory") or role == "tool" or request.anchor is not None:
            raise InvalidArgument(
                "The hub has only prose: tool text, memory files and anchors stay on their own "
                f"machines. To search those, {next_steps.LEAVE_HUB()}."
            )
        own = await context.caller_session() if request.exclude_current else None
        filters, warnings = await self._for_reading(context, request)
        filters = filters._replace(role=role, without=own and own.id)
        own_key = await anyio.to_thread.run_sync(_key_at, context.caller.cwd)
        query = validate_query(request.query)
        search = HubSearch(self._pool, query, request.mode, filters, own_key, request.match_offset)
        found, more = await search.sessions(range(offset, offset + request.limit))
        shown = fit_matches(await self._mark_own(context, found), request)
        result: history.SearchResult = {"sessions": shown}
        if more or len(shown) < len(found):
            result["next_offset"] = offset + len(shown)
        return {**result, **await self._caveats(warnings)}

    async def prune(self, context: Context, request: Prune) -> PruneResult:
        check_conditions(request.is_narrowed, request.matching)
        filters = (await self._filters(context, request))._replace(with_subagents=True)
        text = None if request.matching is None else validate_query(request.matching, "text")
        return await pruning.prune(self._pool, filters, text, remove=request.remove)

    async def _for_reading(
        self, context: Context, where: history.SessionFilter[object]
    ) -> tuple[HubFilters, Warnings]:
        """A project's name need not be exact."""
        filters = await self._filters(context, where)
        if not ((project := filters.project) and project.name):
            return filters, []
        if await naming.has_session(self._pool, HubFilters(project, filters.keys)):
            return filters, []
        project, warnings = project.widened(await naming.projects(self._pool))
        return filters._replace(project=project), warnings

    async def _filters(self, context: Context, where: history.SessionFilter[object]) -> HubFilters:
        # Another machine may have agents of its own, which this one has not heard of.
        local = parse_filters(context, replace(where, provider=None, host=None))
        if where.provider is not None and not await naming.has_provider(self._pool, where.provider):
            context.scope.registry.validate_name(where.provider)
        await naming.check_hosts(self._pool, [] if where.host is None else [where.host])
        name = where.session
        if name == "self":
            name = f"{(await context.known_session(name)).id}@{self._pool.membership.host}"
        project, keys = local.project, []
        if project:
            keys = [where.project, await anyio.to_thread.run_sync(_key_at, project.paths[0])]
            paths = tuple(map(scrub, project.paths))
            project = ProjectFilter(paths, project.name and scrub(project.name))
        return HubFilters(
            project,
            tuple(scrub(key) for key in keys if key),
            where.provider,
            where.host,
            None if name is None else (await naming.find_one(self._pool, name)).number,
            after=local.after,
            before=local.before,
        )

    async def _mark_own(self, context: Context, rows: Rows) -> Rows:
        own = await context.caller_session()
        me = own and (own.id, self._pool.membership.host)
        for row in rows:
            row["is_self"] = (row["session_id"], row["host"]) == me
        return rows

    async def _caveats(self, warnings: Warnings) -> Caveats:
        machines = await sessions.machines(self._pool)
        unsent = [x["host"] for x in machines if x["unsent"] != 0 and x["state"] != "left"]
        away = [x["host"] for x in machines if x["state"] == "away" and x["host"] not in unsent]
        caveats: Caveats = {}
        if unsent:
            caveats["incomplete"] = f"History is still to come from {', '.join(unsent)}."
        if away:
            warnings.append(f"The latest may be missing from {', '.join(away)}: it is away.")
        if warnings:
            caveats["warnings"] = warnings
        return caveats


def _key_at(folder: str | None) -> str | None:
    return project_key_of(project_of(folder)) if folder and os.path.isdir(folder) else None
