"""What the pages share in reading a request and asking the service."""

from collections.abc import Collection, Sequence
from typing import TypeVar

from starlette.requests import Request

from ccwatch_cli.web.backend import Backend
from ccwatch_cli.web.views import ResumeView, SessionView
from watchd.api import request as api
from watchd.api.bookmarks import Resume
from watchd.api.history import SessionInfo
from watchd.api.hub import HubStatus, MachineInfo
from watchd.api.live import Ps
from watchd.errors import InvalidArgument, Unavailable, WatchError, quoted

Choice = TypeVar("Choice", bound=str)

_MAX_DIGITS = 8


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


async def fetch_resume(request: Request, session_id: str) -> ResumeView:
    try:
        return ResumeView((await call(request, Resume(session_id)))["line"])
    except WatchError as error:
        return ResumeView(None, str(error))


def text(request: Request, name: str) -> str | None:
    """A form sends its empty fields too."""
    return request.query_params.get(name, "").strip() or None


def number(request: Request, name: str) -> int | None:
    return None if (given := text(request, name)) is None else whole_number(given, name)


def whole_number(given: str, name: str) -> int:
    if not (given.isdecimal() and len(given) <= _MAX_DIGITS):
        raise InvalidArgument(f"`{name}` is {quoted(given)}. Give a whole number.")
    return int(given)


def one_of(request: Request, name: str, choices: Collection[Choice]) -> Choice:
    """The first is the default."""
    given = text(request, name)
    for choice in choices:
        if given in (None, choice):
            return choice
    named = ", ".join(filter(None, choices))
    raise InvalidArgument(f"`{name}` is {quoted(given)}. Use one of: {named}.")
