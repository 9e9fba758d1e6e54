"""The Search page, which with no query lists the latest sessions."""

from starlette.requests import Request
from starlette.responses import Response

from cli.web.asking import BRIEF, add_states, ask, number, one_of, text
from cli.web.rendering import render, status_of
from watchd.agents import AGENTS
from watchd.client import Json
from watchd.errors import WatchError
from watchd.settings import Settings

_LISTED, _FOUND = 25, 10
_WHERE = ("project", "provider", "session", "after", "before")
_CHOICES = {
    "mode": {
        "words": "All words",
        "exact": "Exact phrase",
        "substring": "Substring",
        "regex": "Regex",
        "fuzzy": "Fuzzy",
        "hybrid": "Words and meaning",
    },
    "in": {
        "all": "Everything",
        "prose": "Conversation",
        "tools": "Tool calls",
        "memory": "Memory files",
    },
    "role": {"": "Anyone", "user": "You", "assistant": "Agent", "tool": "Tool", "system": "System"},
}


async def page(request: Request) -> Response:
    agents = [*AGENTS, *dict(Settings.load(request.state.backend.home).agents)]
    size = _FOUND if text(request, "q") else _LISTED
    try:
        found, status = await _found(request, size), 200
    except WatchError as error:  # The form stays, so that the mistake can be corrected.
        found, status = {"sessions": [], "error": str(error)}, status_of(error)
    choices = _CHOICES | {"provider": {"": "Any agent"} | {name: name for name in agents}}
    return await render(request, "search", status, found=found, choices=choices, page_size=size)


async def _found(request: Request, size: int) -> Json:
    where = {name: text(request, name) for name in _WHERE}
    paging = {"where": where, "limit": size, "offset": number(request, "offset") or 0}
    if (query := text(request, "q")) is None:
        latest = await ask(request, "sessions", manner=BRIEF, **paging)
        await add_states(request, latest["sessions"])
        return latest
    mode, scope, role = (one_of(request, name, choices) for name, choices in _CHOICES.items())
    return await ask(
        request, "search", query=query, mode=mode, scope=scope, role=role or None, **paging
    )
