"""The calls to the service that several pages make."""

from collections.abc import Sequence

import msgspec
from starlette.requests import Request

from ccwatch_cli.views.live_text import headline_of
from ccwatch_cli.web.backend import Backend
from ccwatch_cli.web.pages.views import ResumeView, SessionView
from watchd.api import request as api
from watchd.api.admin.hub import HubStatus, MachineInfo
from watchd.api.bookmarks import Resume
from watchd.api.history import ListProjects, SessionInfo, Show, ShowResult
from watchd.api.live import LiveSession, Ps
from watchd.errors import NotFound, Unavailable, WatchError


async def call(request: Request, operation: api.Request[api.R]) -> api.R:
    backend: Backend = request.state.backend
    return await backend.call(backend.nobody, operation)


async def fetch_states(request: Request, sessions: Sequence[SessionInfo]) -> list[SessionView]:
    """For the sessions of a ``brief`` request, which reads no transcript to learn a state.

    Only a live session's state is shown, and the service follows those anyway.
    """
    views = [SessionView.of(each) for each in sessions]
    if any(each.host for each in views):  # The hub's come with theirs.
        return views
    listed = await call(request, Ps())
    rows = {each["session_id"]: each for each in (*listed["sessions"], *listed.get("ended", ()))}
    return [_with_row(each, rows.get(each.id)) for each in views]


def _with_row(view: SessionView, row: LiveSession | None) -> SessionView:
    """So that it is called as on its card."""
    if row is None:
        return view._replace(state=None)
    title, branch = headline_of(row) or view.title, row.get("branch", view.branch)
    return view._replace(state=row["state"], title=title, branch=branch)


async def fetch_messages(request: Request, show: Show) -> ShowResult:
    """A live session has no transcript until its first prompt, and so no messages."""
    try:
        return await call(request, show)
    except NotFound:
        for row in (await call(request, Ps()))["sessions"]:
            if show.session in (row["session_id"], row["short_id"]):
                fields = {"project": None, "title": None, "updated_at": None, **row}
                return {"session": msgspec.convert(fields, SessionInfo), "messages": [], "total": 0}
        raise


async def fetch_machines(request: Request) -> list[MachineInfo]:
    status = await call(request, HubStatus())
    if not status["connected"]:
        raise Unavailable(status["problem"])
    return status["hosts"]


async def fetch_projects(request: Request, *, hub: bool = False) -> list[str]:
    """The names that a filter offers. A refresh replaces only the results, and needs none."""
    if "x-refresh" in request.headers:
        return []
    return [each["name"] for each in (await call(request, ListProjects(hub=hub)))["projects"]]


async def fetch_resume(request: Request, session_id: str) -> ResumeView:
    try:
        return ResumeView((await call(request, Resume(session_id)))["line"])
    except WatchError as error:
        return ResumeView(None, str(error))
