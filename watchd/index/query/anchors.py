"""Finding the sessions in which an anchor, or any other exact text, appears."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain

from watchd.api.anchors import AnchoredSession, AnchorInfo, AnchorList, AnchorListResult
from watchd.api.history import DocumentInfo
from watchd.discovery.registry import SessionRef
from watchd.errors import NotFound, quoted
from watchd.index.query.filters import Filters
from watchd.index.query.present import Presenter
from watchd.index.query.queries import Exact, validate_query
from watchd.index.query.ranking import Ranker
from watchd.index.query.snapshot import IndexSnapshot
from watchd.index.storage.schema import Document, Table
from watchd.model import format_time
from watchd.store.anchors import Anchor
from watchd.util.paging import byte_limit, fit_to_bytes

_MOST_MENTIONS = 1000
_SESSIONS_LISTED = 5
_SEEN_WITHIN_SECONDS = 3600.0
_ANY_SESSION = Filters(memory=False)


def list_anchors(
    presenter: Presenter, request: AnchorList, filters: Filters, anchors: Sequence[Anchor]
) -> AnchorListResult:
    snapshot, session = presenter.snapshot, filters.session
    if request.is_narrowed:
        admitted = {number for number, *_ in filters.in_session(snapshot).admitted(snapshot.db)}
        anchors = [
            anchor
            for anchor in anchors
            if (session and anchor.session_id == session.id)
            or any(each.id in admitted for each in _documents_of(snapshot, anchor))
        ]
    infos = (_describe(presenter, each) for each in anchors[request.offset :][: request.limit])
    page = fit_to_bytes(infos, byte_limit(request.bounded))
    end = request.offset + len(page)
    return {"anchors": page, "next_offset": end if end < len(anchors) else None, **snapshot.caveats}


def documents_meant(
    snapshot: IndexSnapshot, text: str, filters: Filters = _ANY_SESSION
) -> list[Document]:
    """Those that said the text, or else the first whose tools saw it.

    Whoever looks for an anchor comes to hold it too, but later, and only in a tool's text.
    """
    said, seen = _mentions(snapshot, text, filters)
    return said or seen[:1]


def belongs_to(snapshot: IndexSnapshot, anchor: Anchor, session: SessionRef) -> bool:
    if anchor.session_id:
        return anchor.session_id == session.id
    return any(each.name == session.id for each in documents_meant(snapshot, anchor.phrase))


def documents_to_search(
    snapshot: IndexSnapshot, text: str, saved: Anchor | None, given: Filters
) -> list[Document]:
    """Where a search within an anchor looks. A text that is no saved anchor must be recent."""
    if saved and saved.provider and saved.session_id:
        return _documents_of(snapshot, saved)
    filters = Filters(memory=False, passed_over=given.passed_over)
    if not saved:
        is_dated = given.after is not None or given.before is not None
        after = given.after if is_dated else time.time() - _SEEN_WITHIN_SECONDS
        filters = replace(filters, after=after, before=given.before)
    if found := documents_meant(snapshot, text, filters):
        return found
    if saved:
        raise NotFound(f"No transcript holds the anchor {saved.phrase} yet. Have it said in one.")
    raise NotFound(
        f"{quoted(text)} is no saved anchor, and no session has held it in the time searched "
        "(the last hour, unless dates are given). Give an earlier `after` date, or leave it out."
    )


def _mentions(snapshot: IndexSnapshot, text: str, filters: Filters) -> Iterator[list[Document]]:
    """Those whose prose has it, and then the others whose tool text does. The earliest first."""
    ranker = Ranker(snapshot, Exact(validate_query(text, "anchor")), filters, None)
    times: dict[int, float] = {}
    for table in Table:
        hits, _ = ranker.best(table, _MOST_MENTIONS, without=times.keys())
        for number, keys in hits.items():
            [(times[number],)] = snapshot.db.select("coalesce(at, 0)", table, "key = ?", min(keys))
        yield sorted(snapshot.documents(hits).values(), key=lambda x: (times[x.id], x.name))


def _documents_of(snapshot: IndexSnapshot, anchor: Anchor) -> list[Document]:
    if anchor.provider and anchor.session_id:
        return list(filter(None, [snapshot.db.document(anchor.provider, anchor.session_id)]))
    return list(chain(*_mentions(snapshot, anchor.phrase, _ANY_SESSION)))


def _describe(presenter: Presenter, anchor: Anchor) -> AnchorInfo:
    documents = _documents_of(presenter.snapshot, anchor)
    sessions: list[DocumentInfo | AnchoredSession] = [
        {**presenter.document(each), "resume_command": presenter.resume_command(each)}
        for each in documents[:_SESSIONS_LISTED]
    ]
    if anchor.session_id and not sessions:  # It has no transcript yet.
        sessions = [AnchoredSession(session_id=anchor.session_id, provider=anchor.provider)]
    return {
        "anchor": anchor.phrase,
        "label": anchor.label,
        "created_at": format_time(anchor.created_at) or "",
        "bound": anchor.session_id is not None,
        "session_id": sessions[0]["session_id"] if sessions else None,
        "sessions": sessions,
        "session_count": max(len(documents), len(sessions)),
        "sessions_truncated": len(documents) > len(sessions),
    }
