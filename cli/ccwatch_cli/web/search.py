"""The Search page, which with no query lists the latest sessions."""

from starlette.requests import Request
from starlette.responses import Response

from ccwatch_cli.web.asking import BRIEF, add_states, ask, machines, number, one_of, text
from ccwatch_cli.web.reach import Reach
from ccwatch_cli.web.rendering import render, status_of
from watchd.agents import AGENTS
from watchd.client.connection import Json
from watchd.errors import WatchError
from watchd.settings.config import Settings

_LISTED, _FOUND = 25, 10
_WHERE = ("project", "provider", "session", "after", "before", "host")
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
_HUB_CHOICES = {
    "mode": {name: _CHOICES["mode"][name] for name in ("words", "exact", "substring")},
    "in": {"all": "Everything", "prose": "Conversation"},
    "role": {"": "Anyone", "user": "Person", "assistant": "Agent", "system": "System"},
}


async def page(request: Request) -> Response:
    reach, hosts = Reach.of(request), list[str]()
    own = () if reach.is_hub_only else dict(Settings.load(request.state.backend.home).agents)
    size = _FOUND if text(request, "q") else _LISTED
    try:
        if reach.is_hub:
            hosts = [each["host"] for each in await machines(request)]
        found, status = await _found(request, size, hub=reach.is_hub), 200
    except WatchError as error:  # The form stays, so that the mistake can be corrected.
        found, status = {"sessions": [], "error": str(error)}, status_of(error)
    choices = (_HUB_CHOICES if reach.is_hub else _CHOICES) | {
        "provider": _any_of("Any agent", *AGENTS, *own, text(request, "provider")),
        "host": _any_of("Any machine", *hosts, text(request, "host")),
    }
    return await render(request, "search", status, found=found, choices=choices, page_size=size)


def _any_of(label: str, *names: str | None) -> dict[str, str]:
    return {"": label} | {name: name for name in names if name}


async def _found(request: Request, size: int, *, hub: bool) -> Json:
    where = {name: text(request, name) for name in _WHERE}
    common = {"where": where, "limit": size, "offset": number(request, "offset") or 0, "hub": hub}
    if (query := text(request, "q")) is None:
        latest = await ask(request, "sessions", manner=BRIEF, **common)
        await add_states(request, latest["sessions"])
        return latest
    offered = _HUB_CHOICES if hub else _CHOICES
    mode, scope, role = (one_of(request, name, choices) for name, choices in offered.items())
    return await ask(
        request, "search", query=query, mode=mode, scope=scope, role=role or None, **common
    )
