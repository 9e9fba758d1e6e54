"""The Saved and Available pages."""

from collections.abc import Sized
from urllib.parse import urlencode

from starlette.requests import Request
from starlette.responses import RedirectResponse, Response

from ccwatch_cli.display import branch_label, title_of
from ccwatch_cli.web.pages.fetching import call, fetch_projects, fetch_resume, fetch_states
from ccwatch_cli.web.pages.forms import form_values
from ccwatch_cli.web.pages.params import number, text
from ccwatch_cli.web.pages.views import MessageView, SessionView, caveats_of
from ccwatch_cli.web.rendering import render
from watchd.api import bookmarks as api
from watchd.api.history import ListSessions, Show

_PAGE_SIZE = 25


async def saved(request: Request) -> Response:
    query, tag, offset = text(request, "q"), text(request, "tag"), number(request, "offset") or 0
    deleted = text(request, "deleted") is not None
    wanted = api.BookmarkList(
        query=query, tag=tag, deleted=deleted, limit=_PAGE_SIZE, offset=offset
    )
    listed, session = await call(request, wanted), request.path_params.get("session")
    if earlier := _last_page(request, listed["bookmarks"], listed["total"]):
        return earlier
    return await render(
        request,
        "saved",
        rows=[_bookmark_view(each) for each in listed["bookmarks"]],
        caveats=[],
        deleted_count=listed.get("deleted_count", 0),
        total=listed["total"],
        next_offset=listed.get("next_offset"),
        page_size=_PAGE_SIZE,
        **(await _saved_panel(request, session) if session else {"chosen": None}),
    )


async def _saved_panel(request: Request, session: str) -> dict[str, object]:
    bookmark = await call(request, api.BookmarkShow(session, with_deleted=True))
    return {
        **form_values(request),
        "chosen": _bookmark_view(bookmark)._replace(
            message_count=bookmark["message_count"],
            input_tokens=bookmark["input_tokens"],
            output_tokens=bookmark["output_tokens"],
        ),
        "summary": bookmark["summary"],
        "files_touched": bookmark["files_touched"],
        "is_behind": bookmark.get("behind"),
        "conversation_only": bookmark.get("conversation_only"),
        "is_deleted": "deleted_at" in bookmark,
        "not_exportable": bookmark.get("not_exportable"),
        "resume": await fetch_resume(request, bookmark["session_id"]),
    }


def _bookmark_view(bookmark: api.BookmarkInfo) -> SessionView:
    return SessionView(
        id=bookmark["session_id"],
        provider=bookmark["provider"],
        title=title_of(bookmark),
        project=bookmark["project"],
        cwd=bookmark["cwd"],
        branch=branch_label(bookmark["branch"]),
        at=bookmark["saved_at"],
        transcript_gone=bookmark["transcript_gone"],
        tags=tuple(bookmark["tags"]),
    )


async def available(request: Request) -> Response:
    project, offset = text(request, "project"), number(request, "offset") or 0
    unsaved = ListSessions(
        project=project, unsaved=True, brief=True, limit=_PAGE_SIZE, offset=offset
    )
    listed, session = await call(request, unsaved), request.path_params.get("session")
    if earlier := _last_page(request, listed["sessions"], listed["total"]):
        return earlier
    return await render(
        request,
        "available",
        rows=await fetch_states(request, listed["sessions"]),
        caveats=caveats_of(listed),
        projects=await fetch_projects(request),
        total=listed["total"],
        next_offset=listed.get("next_offset"),
        page_size=_PAGE_SIZE,
        **(await _available_panel(request, session) if session else {"chosen": None}),
    )


async def _available_panel(request: Request, session: str) -> dict[str, object]:
    shown = await call(request, Show(session, last=2, characters=700, brief=True))
    return {
        **form_values(request),
        "chosen": SessionView.of(shown["session"]),
        "preview": [MessageView.of(each) for each in shown["messages"]],
        "resume": await fetch_resume(request, shown["session"]["session_id"]),
    }


def _last_page(request: Request, rows: Sized, total: int) -> Response | None:
    """For a page past the end, as after its only row was saved or deleted."""
    if len(rows) or not number(request, "offset"):
        return None
    offset = max(0, total - 1) // _PAGE_SIZE * _PAGE_SIZE
    query = urlencode({**request.query_params, "offset": offset})
    return RedirectResponse(f"?{query}", 303)
