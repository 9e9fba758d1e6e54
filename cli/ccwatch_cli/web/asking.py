"""What the pages share in reading a request and asking the service."""

from typing import Any

from starlette.requests import Request

from ccwatch_cli.web.backend import Backend
from watchd.client.connection import Json
from watchd.errors import InvalidArgument, Unavailable, WatchError, quoted

#: Without each session's state, which costs a read of its transcript. See ``add_states``.
BRIEF = {"brief": True}
_MAX_DIGITS = 8


async def ask(request: Request, method: str, /, **params: Any) -> Json:
    backend: Backend = request.state.backend
    return await backend.ask(method, **params)


async def add_states(request: Request, sessions: list[Json]) -> None:
    """Only a live session's is shown, and the service follows those anyway."""
    if any("host" in each for each in sessions):  # The hub's come with theirs.
        return
    live = {each["session_id"]: each["state"] for each in (await ask(request, "live"))["sessions"]}
    for session in sessions:
        session["state"] = live.get(session["session_id"])


async def machines(request: Request) -> list[Json]:
    status = await ask(request, "hub_status")
    if not status["connected"]:
        raise Unavailable(status["problem"])
    return list(status["hosts"])


def text(request: Request, name: str) -> str | None:
    """A form sends its empty fields too."""
    return request.query_params.get(name, "").strip() or None


def number(request: Request, name: str) -> int | None:
    return None if (given := text(request, name)) is None else whole_number(given, name)


def whole_number(given: str, name: str) -> int:
    if not (given.isdecimal() and len(given) <= _MAX_DIGITS):
        raise InvalidArgument(f"`{name}` is {quoted(given)}. Give a whole number.")
    return int(given)


def one_of(request: Request, name: str, choices: dict[str, Any]) -> str:
    """The first is the default."""
    if (given := text(request, name) or next(iter(choices))) not in choices:
        named = ", ".join(filter(None, choices))
        raise InvalidArgument(f"`{name}` is {quoted(given)}. Use one of: {named}.")
    return given


async def resumption(request: Request, session_id: str) -> Json:
    """The `line` to copy, or the `reason` why there is none."""
    try:
        return await ask(request, "resumption", session=session_id)
    except WatchError as error:
        return {"reason": str(error)}
