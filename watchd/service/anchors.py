"""Anchors, the other names that the index knows a session by, and recovery after compaction."""

from contextlib import suppress

from watchd.api import anchors as api
from watchd.discovery.registry import SessionRef
from watchd.errors import ReadOnly, WatchError
from watchd.index.index import Index
from watchd.index.query.queries import validate_query
from watchd.masking import mask
from watchd.service.context import Context
from watchd.service.filters import IndexViewer, filters_of
from watchd.service.waiting.watch_list import WatchList
from watchd.store.anchors import AnchorStore, phrase_for
from watchd.util.paging import fit_to_bytes, list_bytes
from watchd.watch.request import check_name

_TARGETS_RECOVERED = 10


class Anchors:
    """The handlers of `anchor`, `recover` and the hook."""

    def __init__(self, index: Index, store: AnchorStore, watches: WatchList) -> None:
        self._index, self._store, self._watches = index, store, watches

    async def anchor_new(self, context: Context, request: api.AnchorNew) -> api.AnchorNewResult:
        if label := (request.label or "").strip() or None:
            check_name(label, "label")
        bound = await context.named_or_own(request.session)
        # Once it is part of a phrase, a secret could no longer be recognised.
        phrase = phrase_for(label and mask(label), request.attempt)
        try:
            await self._store.add(phrase, label, bound and bound.provider.name, bound and bound.id)
        except ReadOnly as error:
            advice = "From a sandbox, use the MCP tool generate_session_anchor, which works there."
            raise ReadOnly(f"{error} {advice}") from error
        return {"anchor": phrase, "label": label, "session_id": bound.id if bound else None}

    async def anchor_list(self, context: Context, request: api.AnchorList) -> api.AnchorListResult:
        filters, anchors = await filters_of(context, request), await self._store.newest_first()
        return await self._index.anchors(IndexViewer(context), request, filters, anchors)

    async def recover(self, context: Context, request: api.Recover) -> api.RecoverResult:
        topic = validate_query(request.topic) if request.topic and request.topic.strip() else None
        session = await context.known_session(request.session or "self")
        anchors = await self._store.newest_first()
        watches = await self._watches_of(context, session.id)
        return await self._index.recover(IndexViewer(context), session, topic, anchors, watches)

    async def reminder(self, context: Context, request: api.Reminder) -> api.ReminderResult:
        anchors = await self._store.newest_first()
        return {
            "anchors": [each.phrase for each in anchors if each.session_id == request.session_id],
            **await self._watches_of(context, request.session_id),
        }

    async def sessions_called(self, context: Context, name: str, search: bool) -> list[SessionRef]:
        """By a bound anchor, and with ``search`` by whatever the index knows."""
        anchor = None
        with suppress(WatchError):  # A store that fails must stop no wait.
            anchor = await self._store.get(name)
        if anchor and anchor.provider and anchor.session_id:
            return [await context.session_with(anchor.provider, anchor.session_id)]
        with suppress(WatchError):
            if search:
                return await self._index.find(context.scope.providers, anchor or name)
        return []

    async def _watches_of(self, context: Context, session_id: str) -> api.OwnWatches:
        found = await self._watches.of_session(context, session_id)
        for watch in found:
            del watch["targets"][_TARGETS_RECOVERED:]
        return {"watches": fit_to_bytes(found, list_bytes() // 3), "watch_count": len(found)}
