"""The calls to the service that several pages make."""

from collections.abc import Sequence

from starlette.requests import Request

from ccwatch_cli.web.backend import Backend
from ccwatch_cli.web.pages.views import ResumeView, SessionView
from watchd.api import request as api
from watchd.api.bookmarks import Resume
from watchd.api.history import ListProjects, SessionInfo
from watchd.api.hub import HubStatus, MachineInfo
from watchd.api.live import Ps
from watchd.errors import Unavailable, WatchError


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
    live = {each["session_id"]: each["state"] for each in (await call(request, Ps()))["sessions"]}
    return [each._replace(state=live.get(each.id)) for each in views]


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
