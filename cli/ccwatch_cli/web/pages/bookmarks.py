"""The Saved and Available pages, and the actions of their forms."""

import secrets
from collections import OrderedDict
from collections.abc import Awaitable, Callable, Sequence
from functools import wraps
from typing import NamedTuple

from starlette.requests import Request
from starlette.responses import RedirectResponse, Response

from ccwatch_cli.display import counted
from ccwatch_cli.web.pages.fetching import call, fetch_resume, fetch_states
from ccwatch_cli.web.pages.params import number, text
from ccwatch_cli.web.pages.views import MessageView, ResumeView, SessionView, caveats_of
from ccwatch_cli.web.rendering import render, segment
from watchd.api import bookmarks as api
from watchd.api.history import ListSessions, Show
from watchd.errors import InvalidArgument

_PAGE_SIZE = 25
_KEPT_NOTICES = 100


class _Notice(NamedTuple):
    """The outcome of an action."""

    text: str
    caveats: Sequence[str] = ()
    resume: ResumeView | None = None
    #: The page that shows it; by default the bookmark's own.
    path: str | None = None


Form = dict[str, str]
Action = Callable[[Request, str, Form], Awaitable[_Notice]]


class Notices(OrderedDict[str, _Notice]):
    """Recent outcomes. An address holds only a key, so that no link can put words on a page."""

    def add(self, notice: _Notice) -> str:
        self[key := secrets.token_hex(6)] = notice
        if len(self) > _KEPT_NOTICES:
            self.popitem(last=False)
        return key


async def saved(request: Request) -> Response:
    query, tag, offset = text(request, "q"), text(request, "tag"), number(request, "offset") or 0
    wanted = api.BookmarkList(query=query, tag=tag, limit=_PAGE_SIZE, offset=offset)
    listed, session = await call(request, wanted), request.path_params.get("session")
    return await render(
        request,
        "saved",
        rows=[_bookmark_view(each) for each in listed["bookmarks"]],
        caveats=[],
        total=listed["total"],
        next_offset=listed.get("next_offset"),
        page_size=_PAGE_SIZE,
        **(await _saved_panel(request, session) if session else {"chosen": None}),
    )


async def _saved_panel(request: Request, session: str) -> dict[str, object]:
    bookmark = await call(request, api.BookmarkShow(session))
    return {
        "chosen": _bookmark_view(bookmark)._replace(
            message_count=bookmark["message_count"],
            input_tokens=bookmark["input_tokens"],
            output_tokens=bookmark["output_tokens"],
        ),
        "summary": bookmark["summary"],
        "files_touched": bookmark["files_touched"],
        "is_behind": bookmark.get("behind"),
        "conversation_only": bookmark.get("conversation_only"),
        "resume": await fetch_resume(request, bookmark["session_id"]),
    }


def _bookmark_view(bookmark: api.BookmarkInfo) -> SessionView:
    return SessionView(
        id=bookmark["session_id"],
        provider=bookmark["provider"],
        title=bookmark["title"],
        project=bookmark["project"],
        cwd=bookmark["cwd"],
        branch=bookmark["branch"],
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
    return await render(
        request,
        "available",
        rows=await fetch_states(request, listed["sessions"]),
        caveats=caveats_of(listed),
        total=listed["total"],
        next_offset=listed.get("next_offset"),
        page_size=_PAGE_SIZE,
        **(await _available_panel(request, session) if session else {"chosen": None}),
    )


async def _available_panel(request: Request, session: str) -> dict[str, object]:
    shown = await call(request, Show(session, last=2, characters=700, brief=True))
    return {
        "chosen": SessionView.of(shown["session"]),
        "preview": [MessageView.of(each) for each in shown["messages"]],
        "resume": await fetch_resume(request, shown["session"]["session_id"]),
    }


def _action(act: Action) -> Callable[[Request], Awaitable[Response]]:
    """Makes a form's endpoint. It redirects, so that reloading the page repeats nothing."""

    @wraps(act)
    async def endpoint(request: Request) -> Response:
        session = request.path_params["session"]
        async with request.form(max_files=0, max_fields=10) as fields:
            form = {name: str(value).strip() for name, value in fields.items()}
        notice = await act(request, session, form)
        path = notice.path or f"/saved/{segment(session)}"
        return RedirectResponse(f"{path}?notice={request.state.notices.add(notice)}", 303)

    return endpoint


@_action
async def save(request: Request, session: str, form: Form) -> _Notice:
    tags = [tag for each in form.get("tags", "").split(",") if (tag := each.strip())]
    result = await call(request, api.BookmarkSave(session, tags=tags))
    return _Notice("Saved. This copy outlasts the agent's clean-up.", caveats_of(result))


@_action
async def restore(request: Request, session: str, _: Form) -> _Notice:
    result = await call(request, api.BookmarkRestore(session))
    count = len(result["restored"])
    outcome = f"Restored {counted(count, 'file')}." if count else "Nothing was missing."
    return _Notice(outcome, caveats_of(result))


@_action
async def export(request: Request, session: str, form: Form) -> _Notice:
    if not (directory := form.get("directory", "")).startswith(("/", "~")):
        raise InvalidArgument("Give the directory's whole path, starting with / or ~.")
    new_id, rewrite = "new_id" in form, "keep_paths" not in form
    wanted = api.BookmarkExport(session, directory, new_id=new_id, rewrite_paths=rewrite)
    copy = await call(request, wanted)
    resume = ResumeView(copy["resume_command"]) if copy["resume_command"] else None
    return _Notice(f"Exported to {copy['cwd']}.", caveats_of(copy), resume)


@_action
async def delete(request: Request, session: str, form: Form) -> _Notice:
    purge = "purge" in form
    await call(request, api.BookmarkDelete(session, purge=purge, remove=True))
    what = "The bookmark and its saved files are" if purge else "The bookmark is"
    return _Notice(f"{what} deleted.", path="/saved")
