"""Searching, reading, syncing and pruning the index."""

from collections.abc import Collection, Iterator
from dataclasses import replace

import anyio

from watchd.api import history
from watchd.api.admin.maintenance import (
    Prune,
    PruneResult,
    Sources,
    SourcesResult,
    Sync,
    SyncResult,
)
from watchd.errors import InvalidArgument
from watchd.index.index import Index
from watchd.index.query.queries import validate_query
from watchd.index.storage.schema import Document
from watchd.providers.base import Provider
from watchd.service.bookmarks.followers import Followers
from watchd.service.bookmarks.lookup import Library
from watchd.service.bookmarks.saved_copies import choose_copy
from watchd.service.context import Context
from watchd.service.filters import IndexViewer, describe_projects, filters_of
from watchd.service.live import Overview
from watchd.store.anchors import AnchorStore
from watchd.watch.locate import workers


class History:
    """Resolves a request's names, and asks the index. A saved copy stands in for a lost file."""

    def __init__(
        self,
        index: Index,
        anchors: AnchorStore,
        library: Library,
        followers: Followers,
        overview: Overview,
    ) -> None:
        self._index, self._anchors, self._overview = index, anchors, overview
        self._library, self._followers = library, followers

    async def search(self, context: Context, request: history.Search) -> history.SearchResult:
        validate_query(request.query)
        filters, chosen, anchor = await filters_of(context, request), None, None
        if filters.session:
            needs_tools = request.role in (None, "tool")
            chosen = await choose_copy(self._library, context, filters.session, tools=needs_tools)
            filters = replace(filters, session=chosen.session)
        if request.anchor is not None:
            anchor = await self._anchors.get(validate_query(request.anchor, "anchor"))
        result = await self._index.search(IndexViewer(context), request, filters, anchor)
        if chosen:
            chosen.amend(result, result["sessions"])
        return result

    async def recall(self, context: Context, request: history.Recall) -> history.RecallResult:
        validate_query(request.question, "question")
        filters = await filters_of(context, request)
        return await self._index.recall(IndexViewer(context), request, filters)

    async def list(self, context: Context, request: history.ListSessions) -> history.ListResult:
        filters = await filters_of(context, request)
        bookmarks = await self._library.all() if request.unsaved else []
        await anyio.to_thread.run_sync(workers.note_sessions, context.scope, context.as_of)
        saved = {(each.provider, each.session_id) for each in bookmarks}
        viewer = IndexViewer(context, {} if request.brief else await self._overview.waits(context))
        return await self._index.sessions(viewer, request, filters, saved)

    async def projects(
        self, context: Context, request: history.ListProjects
    ) -> history.ProjectsResult:
        return describe_projects(await self._index.projects(context.scope.providers))

    async def show(self, context: Context, request: history.Show) -> history.ShowResult:
        session = await context.known_session(request.session)
        needs_tools = request.tools or request.around is not None
        chosen = await choose_copy(self._library, context, session, tools=needs_tools)
        viewer = IndexViewer(context, {} if request.brief else await self._overview.waits(context))
        result = await self._index.messages(viewer, request, chosen.session)
        chosen.amend(result, [result["session"]])
        return result

    async def sync(self, context: Context, request: Sync) -> SyncResult:
        result = await self._index.sync(context.scope.providers, request, context.report)
        await self._followers.catch_up(context)
        return result

    async def sources(self, context: Context, request: Sources) -> SourcesResult:
        scope = context.scope
        return await self._index.sources(scope.providers, scope.with_absent().providers)

    async def prune(self, context: Context, request: Prune) -> PruneResult:
        check_conditions(request.is_narrowed, request.matching)
        providers, filters = context.scope.providers, await filters_of(context, request)
        result, documents = await self._index.prune(providers, request, filters, context.report)
        touched = {(x.provider, key) for x in documents for key in (x.name, x.parent_id)}
        result["warnings"] += _copies_left(providers, documents)
        result["warnings"] += await self._library.still_holding(touched)
        if documents and self._library.home.hub.exists():
            result["warnings"].append(
                "Events that were sent to the hub still hold this text. Prune with --hub too."
            )
        return result


def check_conditions(is_narrowed: bool, matching: str | None) -> None:
    if not is_narrowed and matching is None:
        raise InvalidArgument(
            "Nothing was removed, because no condition was given. "
            "Say what is to go with --before, --project, --provider, --session or --matching."
        )


def _copies_left(providers: list[Provider], pruned: Collection[Document]) -> Iterator[str]:
    """Unlike an agent's transcripts, these lie in ccwatch's folder, where nobody expects them."""
    for provider in (each for each in providers if each.is_fetched):
        ids = (each.name for each in pruned if each.provider == provider.name)
        if paths := [path for each in ids for path in provider.files.get(each, ())]:
            others = f" and {len(paths) - 1:,} more beside it" if len(paths) > 1 else ""
            yield (
                f"Copies fetched from {provider.title}'s server still hold this text: "
                f"{paths[0]}{others}. To be rid of it, delete them, and first delete those "
                "sessions on the server or turn fetching off, or `ccwatch sync` brings them back."
            )
