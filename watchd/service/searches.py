"""Searching and reading what the index holds."""

from dataclasses import replace

from watchd.api.history import (
    ListResult,
    ListSessions,
    Recall,
    RecallResult,
    Search,
    SearchResult,
    Show,
    ShowResult,
)
from watchd.index.index import Index
from watchd.index.query.queries import validate_query
from watchd.service.bookmarks.lookup import Library
from watchd.service.bookmarks.saved_copies import choose_copy
from watchd.service.context import Context
from watchd.service.filters import IndexViewer, filters_of
from watchd.service.live import Overview
from watchd.store.anchors import AnchorStore


class Searches:
    """Resolves a request's names, and asks the index. A saved copy stands in for a lost file."""

    def __init__(
        self, index: Index, anchors: AnchorStore, library: Library, overview: Overview
    ) -> None:
        self._index = index
        self._anchors = anchors
        self._library = library
        self._overview = overview

    async def search(self, context: Context, request: Search) -> SearchResult:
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

    async def recall(self, context: Context, request: Recall) -> RecallResult:
        validate_query(request.question, "question")
        filters = await filters_of(context, request)
        return await self._index.recall(IndexViewer(context), request, filters)

    async def list(self, context: Context, request: ListSessions) -> ListResult:
        filters = await filters_of(context, request)
        bookmarks = await self._library.all() if request.unsaved else []
        saved = {(each.provider, each.session_id) for each in bookmarks}
        viewer = IndexViewer(context, {} if request.brief else await self._overview.waits(context))
        return await self._index.sessions(viewer, request, filters, saved)

    async def show(self, context: Context, request: Show) -> ShowResult:
        session = await context.known_session(request.session)
        needs_tools = request.tools or request.around is not None
        chosen = await choose_copy(self._library, context, session, tools=needs_tools)
        viewer = IndexViewer(context, {} if request.brief else await self._overview.waits(context))
        result = await self._index.messages(viewer, request, chosen.session)
        chosen.amend(result, [result["session"]])
        return result
