"""Searching and reading what the index holds."""

import time
from dataclasses import replace
from functools import partial
from typing import Literal

from watchd.errors import NotFound, quoted
from watchd.index.index import Index
from watchd.index.query import lookup, transcript
from watchd.index.query.filters import Filters
from watchd.index.query.hybrid import by_both
from watchd.index.query.present import Presenter
from watchd.index.query.queries import validate_query
from watchd.index.query.ranking import Ranker
from watchd.index.query.recall import recall
from watchd.index.query.search import Find, Mode, Scope, by_words, own_calls, query_of, search
from watchd.index.query.snapshot import IndexSnapshot, Json
from watchd.index.query.transcript import WHOLE, MessageRange
from watchd.index.semantic.similarity import SemanticQuery
from watchd.index.storage.schema import Document, Role
from watchd.model import State
from watchd.service.bookmarks.lookup import Library
from watchd.service.bookmarks.saved_copies import readable
from watchd.service.context import Context
from watchd.service.filters import (
    AS_USUAL,
    EVERYWHERE,
    Limit,
    Offset,
    OutputOptions,
    SessionFilter,
    inquire,
)
from watchd.service.live import Overview
from watchd.store.anchors import Anchor, AnchorStore
from watchd.util.paging import fit_to_bytes
from watchd.util.projects import project_of
from watchd.util.short_ids import short_ids
from watchd.util.wire import size_of
from watchd.watch.overview.live import Waits, live_sessions, state_of

_SEEN_WITHIN_SECONDS = 3600.0


class Searches:
    def __init__(
        self, desk: Index, anchors: AnchorStore, library: Library, overview: Overview
    ) -> None:
        self._overview = overview
        self._desk = desk
        self._anchors = anchors
        self._library = library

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
        validate_query(query)
        given = replace(where.filters(context), role=Role(role) if role else None)
        session, chosen = await where.named_session(context), None
        if session:
            chosen = await readable(self._library, context, session, tools=role in (None, "tool"))
            session = chosen.session
        saved = (
            None if anchor is None else await self._anchors.get(validate_query(anchor, "anchor"))
        )

        def ask(showing: Presenter) -> Json:
            view = showing.snapshot
            own = view.document_of(showing.own)
            filters = replace(given, passed_over=own_calls(view, own))
            if anchor is not None:
                filters = filters.narrowed_to(_holders(view, anchor, saved, filters))
            if session:
                filters = filters.narrowed_to([view.document_of(session)])
            if own and exclude_current:
                filters = replace(filters, without=own.id)
            project = context.caller.cwd and project_of(context.caller.cwd)
            ranker = Ranker(view, query_of(query, mode), filters, project)
            find: Find = by_words
            if mode == "hybrid":
                sense = SemanticQuery(view, self._desk.indexer.embedding, is_required=True)
                find = partial(by_both, text=validate_query(query), semantic=sense)
            found = search(showing, ranker, scope, range(offset, offset + limit), manner.room, find)
            sessions = filters.credit_provider(found["sessions"])
            if chosen is None:
                return found | {"sessions": sessions}
            return chosen.with_warnings(found | {"sessions": [x | chosen.fields for x in sessions]})

        return await inquire(
            self._desk,
            context,
            ask,
            about=session,
            memory=scope == "memory",
            meaning=mode == "hybrid",
        )

    async def recall(
        self,
        context: Context,
        question: str,
        where: SessionFilter = EVERYWHERE,
        limit: Limit = 10,
        manner: OutputOptions = AS_USUAL,
    ) -> Json:
        validate_query(question, "question")
        filters = where.filters(context)

        def ask(showing: Presenter) -> Json:
            sense = SemanticQuery(showing.snapshot, self._desk.indexer.embedding)
            found = filters.credit_provider(recall(showing, question, filters, limit, sense))
            results = fit_to_bytes(found, manner.room)
            cut = {"left_out": len(found) - len(results)} if results != found else {}
            return {"results": results, **cut, **showing.snapshot.caveats}

        return await inquire(self._desk, context, ask, memory=True, meaning=True)

    async def sessions(
        self,
        context: Context,
        where: SessionFilter = EVERYWHERE,
        live: bool = False,
        unsaved: bool = False,
        limit: Limit = 20,
        offset: Offset = 0,
        manner: OutputOptions = AS_USUAL,
    ) -> Json:
        """``unsaved`` keeps those that could be bookmarked and are not, without subagents."""
        filters = replace(where.filters(context), memory=False)
        saved = [(x.provider, x.session_id) for x in await self._library.all()] if unsaved else []
        waits = {} if manner.brief else await self._overview.waits(context)

        def ask(showing: Presenter) -> Json:
            view = showing.snapshot
            if live:
                held = live_sessions(context.places.providers, context.as_of)
                numbers = transcript.sessions(
                    view, filters.narrowed_to(map(view.document_of, held))
                )
            else:
                numbers = transcript.sessions(view, filters)
            if unsaved:
                numbers = transcript.savable(view, numbers, set(saved))
            sources = view.documents(page := numbers[offset : offset + limit])
            rows = [_row(showing, sources[n], manner, waits) for n in page]
            if not manner.brief:
                short = short_ids([row["session_id"] for row in rows], transcript.ids(view))
                rows = [row | {"short_id": short[row["session_id"]]} for row in rows]
            rows = fit_to_bytes(rows, manner.room)
            rest = {"next_offset": end} if (end := offset + len(rows)) < len(numbers) else {}
            return {"sessions": rows, "total": len(numbers), **rest, **view.caveats}

        return await inquire(self._desk, context, ask)

    async def messages(
        self,
        context: Context,
        session: str,
        wanted: MessageRange = WHOLE,
        manner: OutputOptions = AS_USUAL,
    ) -> Json:
        named = await context.known_session(session)
        needs_tools = wanted.tools or wanted.around is not None
        chosen = await readable(self._library, context, named, tools=needs_tools)
        named, saved = chosen.session, chosen.fields
        waits = {} if manner.brief else await self._overview.waits(context)

        def ask(showing: Presenter) -> Json:
            if (source := showing.snapshot.document_of(named)) is None:
                reason = showing.snapshot.caveats.get(
                    "incomplete", "Try again once it has a prompt."
                )
                raise NotFound(f"Nothing of session {named.id} has been read. {reason}")
            head = {"session": _row(showing, source, manner, waits) | saved}
            room = manner.room and manner.room - size_of(head)
            return (
                head | transcript.messages(showing, source, wanted, room) | showing.snapshot.caveats
            )

        return chosen.with_warnings(await inquire(self._desk, context, ask, about=named))


def _row(showing: Presenter, source: Document, manner: OutputOptions, waits: Waits) -> Json:
    if manner.brief:
        return showing.session(source)
    session = showing.snapshot.session_of(source)
    state = state_of(session, waits) if session else State.UNKNOWN
    return showing.session(source) | {"state": state}


def _holders(
    view: IndexSnapshot, text: str, saved: Anchor | None, given: Filters
) -> list[Document | None]:
    if saved and saved.provider and saved.session_id:
        return [view.db.document(saved.provider, saved.session_id)]
    filters = Filters(memory=False, passed_over=given.passed_over)
    if not saved:
        is_dated = given.after is not None or given.before is not None
        after = given.after if is_dated else time.time() - _SEEN_WITHIN_SECONDS
        filters = replace(filters, after=after, before=given.before)
    if found := lookup.likeliest(lookup.sessions_containing(view, text, filters)):
        return [*found]
    if saved:
        raise NotFound(f"No transcript holds the anchor {saved.phrase} yet. Have it said in one.")
    raise NotFound(
        f"{quoted(text)} is no saved anchor, and no session has held it in the time searched "
        "(the last hour, unless dates are given). Give an earlier `after` date, or leave it out."
    )
