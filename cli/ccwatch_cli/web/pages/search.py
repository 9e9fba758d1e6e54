"""The Search page, which with no query lists the latest sessions."""

from dataclasses import replace
from typing import Literal, NamedTuple, Self, TypeVar

from markupsafe import Markup
from starlette.requests import Request
from starlette.responses import Response

from ccwatch_cli.views.conversation import speaker_of
from ccwatch_cli.views.matches import words_in, words_of
from ccwatch_cli.web import markup
from ccwatch_cli.web.hub_switch import HubSwitch
from ccwatch_cli.web.pages.fetching import call, fetch_machines, fetch_projects, fetch_states
from ccwatch_cli.web.pages.params import number, one_of, text
from ccwatch_cli.web.pages.views import SessionView, caveats_of
from ccwatch_cli.web.rendering import render, status_of
from watchd.agents import AGENTS
from watchd.api.history import ListSessions, MatchInfo, Mode, RoleName, Scope, Search, SearchHit
from watchd.errors import WatchError
from watchd.settings.config import Settings

Filtered = TypeVar("Filtered", Search, ListSessions)

_SESSIONS_PER_PAGE, _HITS_PER_PAGE, _MATCHES_PER_PAGE = 25, 10, 30


class _Menus(NamedTuple):
    """The form's fixed choices, with their labels."""

    mode: dict[Mode, str]
    scope: dict[Scope, str]
    role: dict[RoleName | Literal[""], str]


_HUB_MENUS = _Menus(
    {"words": "All words", "exact": "Exact phrase", "substring": "Substring"},
    {"all": "Everything", "prose": "Conversation"},
    {"": "Anyone", "user": "Person", "assistant": "Agent", "system": "System"},
)
_LOCAL_MENUS = _Menus(
    {**_HUB_MENUS.mode, "regex": "Regex", "fuzzy": "Fuzzy", "hybrid": "Words and meaning"},
    {**_HUB_MENUS.scope, "tools": "Tool calls", "memory": "Memory files"},
    {"": "Anyone", "user": "You", "assistant": "Agent", "tool": "Tool", "system": "System"},
)


class _Match(NamedTuple):
    role: str
    sequence: int
    snippet: Markup
    #: What the reader is to mark. A regex or a mistyped query is not in the text as it was typed.
    words: str

    @classmethod
    def of(cls, match: MatchInfo, hit: SearchHit, typed: list[str]) -> Self:
        snippet = markup.mark_matches(match["snippet"], match["highlights"])
        who = speaker_of(match, in_subagent="parent_id" in hit)
        words = dict.fromkeys([*words_of([match]), *typed])
        return cls(who, match["sequence"], snippet, " ".join(words))


class _Row(NamedTuple):
    session: SessionView
    #: Only of a memory file.
    path: str | None = None
    match_count: int = 0
    matches: tuple[_Match, ...] = ()

    @classmethod
    def of(cls, hit: SearchHit, typed: list[str]) -> Self:
        matches = tuple(_Match.of(each, hit, typed) for each in hit["matches"])
        return cls(SessionView.of(hit), hit.get("path"), hit["match_count"], matches)


class _Found(NamedTuple):
    rows: list[_Row]
    caveats: list[str]
    next_offset: int | None = None
    total: int | None = None
    error: str | None = None


async def page(request: Request) -> Response:
    switch, hosts, query = HubSwitch.of(request), list[str](), text(request, "q")
    custom = () if switch.is_hub_only else dict(Settings.load(request.state.backend.home).agents)
    menus, status = _HUB_MENUS if switch.is_hub else _LOCAL_MENUS, 200
    projects: list[str] = []
    try:
        projects = await fetch_projects(request, hub=switch.is_hub)
        if switch.is_hub:
            hosts = [each["host"] for each in await fetch_machines(request)]
        found = await (_search(request, query, menus) if query else _list_latest(request))
    except WatchError as error:  # The form stays, so that the mistake can be corrected.
        found, status = _Found([], [], error=str(error)), status_of(error)
    choices = {
        "mode": menus.mode,
        "in": menus.scope,
        "role": menus.role,
        "provider": _menu("Any agent", *AGENTS, *custom, text(request, "provider")),
        "host": _menu("Any machine", *hosts, text(request, "host")),
    }
    size = _HITS_PER_PAGE if query else _SESSIONS_PER_PAGE
    if query and text(request, "session"):
        size = _MATCHES_PER_PAGE
    return await render(
        request, "search", status, found=found, choices=choices, projects=projects, page_size=size
    )


def _menu(label_of_any: str, *names: str | None) -> dict[str, str]:
    return {"": label_of_any} | {name: name for name in names if name}


async def _search(request: Request, query: str, menus: _Menus) -> _Found:
    search = Search(
        query,
        mode=one_of(request, "mode", menus.mode),
        scope=one_of(request, "in", menus.scope),
        role=one_of(request, "role", menus.role) or None,
        limit=_HITS_PER_PAGE,
    )
    search = _add_filters(request, search)
    if search.session:  # Its matches are paged, and not the sessions.
        search = replace(search, offset=0, match_offset=search.offset)
    result = await call(request, search)
    # A snippet may lack some of the words.
    typed = words_in(query) if search.mode == "words" else []
    rows, rest = [_Row.of(hit, typed) for hit in result["sessions"]], result.get("next_offset")
    if search.session and rows:
        end = search.match_offset + len(rows[0].matches)
        rest = end if end < rows[0].match_count else None
    return _Found(rows, caveats_of(result), rest)


async def _list_latest(request: Request) -> _Found:
    latest = ListSessions(limit=_SESSIONS_PER_PAGE, brief=True)
    result = await call(request, _add_filters(request, latest))
    rows = [_Row(each) for each in await fetch_states(request, result["sessions"])]
    return _Found(rows, caveats_of(result), result.get("next_offset"), result["total"])


def _add_filters(request: Request, operation: Filtered) -> Filtered:
    return replace(
        operation,
        project=text(request, "project"),
        provider=text(request, "provider"),
        session=text(request, "session"),
        after=text(request, "after"),
        before=text(request, "before"),
        host=text(request, "host"),
        offset=number(request, "offset") or 0,
        hub=HubSwitch.of(request).is_hub,
    )
