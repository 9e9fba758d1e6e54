"""Anchors, the other names that the index knows a session by, and recovery after compaction."""

import secrets
from contextlib import suppress
from typing import Annotated

from msgspec import Meta

from watchd.discovery.registry import SessionRef
from watchd.errors import ReadOnly, WatchError
from watchd.index.index import Index
from watchd.index.query import lookup
from watchd.index.query.compaction import before_compaction
from watchd.index.query.filters import Filters
from watchd.index.query.present import Presenter
from watchd.index.query.queries import validate_query
from watchd.index.query.snapshot import IndexSnapshot, Json
from watchd.index.storage.schema import Document
from watchd.model import format_time
from watchd.resolve import MIN_PREFIX
from watchd.service.context import Context
from watchd.service.filters import (
    AS_USUAL,
    EVERYWHERE,
    Offset,
    OutputOptions,
    SessionFilter,
    inquire,
)
from watchd.service.remembered import RememberedWatches
from watchd.store.anchors import Anchor, AnchorStore, phrase_for
from watchd.util.paging import fit_to_bytes, list_bytes
from watchd.util.wire import size_of
from watchd.watch.request import check_name

_SESSIONS_LISTED = 5
_ANCHORS_RECOVERED = 20
_TARGETS_RECOVERED = 10
_ANY_SESSION = Filters(memory=False)


class Anchors:
    def __init__(self, desk: Index, store: AnchorStore, watches: RememberedWatches) -> None:
        self._desk = desk
        self._store = store
        self._watches = watches

    async def new(
        self,
        context: Context,
        label: str | None = None,
        session: str | None = None,
        attempt: str | None = None,
    ) -> Json:
        """``attempt`` names one call, so that repeating it makes no second anchor."""
        if label := (label or "").strip() or None:
            check_name(label, "label")
        bound = await (context.known_session(session) if session else context.caller_session())
        phrase = phrase_for(label, attempt or secrets.token_hex(16))
        try:
            await self._store.add(phrase, label, bound and bound.provider.name, bound and bound.id)
        except ReadOnly as error:
            advice = "From a sandbox, use the MCP tool generate_session_anchor, which works there."
            raise ReadOnly(f"{error} {advice}") from error
        return {"anchor": phrase, "label": label, "session_id": bound and bound.id}

    async def listed(
        self,
        context: Context,
        where: SessionFilter = EVERYWHERE,
        limit: Annotated[int, Meta(ge=1, le=100)] = 20,
        offset: Offset = 0,
        manner: OutputOptions = AS_USUAL,
    ) -> Json:
        given, session = where.filters(context), await where.named_session(context)
        anchors = await self._store.newest_first()

        def ask(showing: Presenter) -> Json:
            view, kept = showing.snapshot, anchors
            if where != EVERYWHERE:
                filters = given.narrowed_to([view.document_of(session)]) if session else given
                admitted = {number for number, *_ in filters.admitted(view.db)}
                kept = [
                    anchor
                    for anchor in anchors
                    if (session and anchor.session_id == session.id)
                    or any(each.id in admitted for each in _sessions_of(view, anchor))
                ]
            page = [_described(showing, anchor) for anchor in kept[offset : offset + limit]]
            end = offset + len(page := fit_to_bytes(page, manner.room))
            return {"anchors": page, "next_offset": end if end < len(kept) else None} | view.caveats

        return await inquire(self._desk, context, ask)

    async def recover(
        self,
        context: Context,
        topic: str | None = None,
        session: str | None = None,
        manner: OutputOptions = AS_USUAL,
    ) -> Json:
        topic = validate_query(topic) if topic and topic.strip() else None
        whose = await context.known_session(session or "self")
        anchors = await self._store.newest_first()
        watches = await self._watches_of(context, whose.id)

        def ask(showing: Presenter) -> Json:
            view = showing.snapshot
            source = view.document_of(whose)
            own = [each for each in anchors if _is_of(view, each, whose)][:_ANCHORS_RECOVERED]
            fields = {
                "session_id": whose.id,
                "provider": whose.provider.name,
                "project": source and source.project,
                "title": source and showing.title(source),
                "anchors": [{"anchor": each.phrase, "label": each.label} for each in own],
                **watches,
            }
            room = list_bytes() - size_of(fields)
            embedding = self._desk.indexer.embedding
            past = (
                before_compaction(showing, source, topic, room, embedding)
                if source
                else {"messages": []}
            )
            return fields | past | view.caveats

        return await inquire(self._desk, context, ask, about=whose, meaning=bool(topic))

    async def reminder(self, context: Context, session_id: str) -> Json:
        """What ``recover`` gives that takes no index, and so little time."""
        anchors = [
            each for each in await self._store.newest_first() if each.session_id == session_id
        ]
        return {
            "anchors": [each.phrase for each in anchors],
            **await self._watches_of(context, session_id),
        }

    async def sessions_called(self, context: Context, name: str, search: bool) -> list[SessionRef]:
        """By a bound anchor, and with ``search`` by whatever the index knows."""
        anchor = None
        with suppress(WatchError):  # A store that fails must stop no wait.
            anchor = await self._store.get(name)
        if anchor and anchor.provider and anchor.session_id:
            return [await context.session_with(anchor.provider, anchor.session_id)]

        def ask(view: IndexSnapshot) -> list[SessionRef]:
            if anchor:
                found = lookup.likeliest(
                    lookup.sessions_containing(view, anchor.phrase, _ANY_SESSION)
                )
            else:
                found = lookup.sessions_named(view, name, MIN_PREFIX)
            return list(filter(None, map(view.session_of, found)))

        with suppress(WatchError):
            if search:
                return await self._desk.read(context.places.providers, ask)
        return []

    async def _watches_of(self, context: Context, session_id: str) -> Json:
        found = await self._watches.of_session(context, session_id)
        brief = [each | {"targets": each["targets"][:_TARGETS_RECOVERED]} for each in found]
        listed = fit_to_bytes(brief, list_bytes() // 3)
        return {"watches": listed, "watch_count": len(found)}


def _sessions_of(view: IndexSnapshot, anchor: Anchor) -> list[Document]:
    if anchor.provider and anchor.session_id:
        return list(filter(None, [view.db.document(anchor.provider, anchor.session_id)]))
    return [each.document for each in lookup.sessions_containing(view, anchor.phrase, _ANY_SESSION)]


def _is_of(view: IndexSnapshot, anchor: Anchor, session: SessionRef) -> bool:
    if anchor.session_id:
        return anchor.session_id == session.id
    holders = lookup.likeliest(lookup.sessions_containing(view, anchor.phrase, _ANY_SESSION))
    return any(each.name == session.id for each in holders)


def _described(showing: Presenter, anchor: Anchor) -> Json:
    sources = _sessions_of(showing.snapshot, anchor)
    sessions = [
        showing.document(each) | {"resume_command": showing.resume_command(each)}
        for each in sources[:_SESSIONS_LISTED]
    ]
    if anchor.session_id and not sessions:  # It has no transcript yet.
        sessions = [{"session_id": anchor.session_id, "provider": anchor.provider}]
    return {
        "anchor": anchor.phrase,
        "label": anchor.label,
        "created_at": format_time(anchor.created_at),
        "bound": anchor.session_id is not None,
        "session_id": sessions[0]["session_id"] if sessions else None,
        "sessions": sessions,
        "session_count": max(len(sources), len(sessions)),
        "sessions_truncated": len(sources) > len(sessions),
    }
