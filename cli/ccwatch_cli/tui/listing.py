"""Which sessions the list shows: the latest, the saved, or those that a search finds."""

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Literal, NamedTuple

from ccwatch_cli.tui.row import ListRow
from ccwatch_cli.views.watch_text import with_circles_named
from watchd.api.bookmarks import BookmarkInfo, BookmarkList
from watchd.api.history import ListResult, ListSessions, Search
from watchd.api.live import Ps
from watchd.api.request import MAX_LIMIT, Caveats
from watchd.client.async_calls import AsyncBaseClient, BackgroundCall
from watchd.errors import WatchError
from watchd.util.projects import ProjectFilter, project_of

_PAGE = 80
_BY_MEANING = "?"
_LONE_LETTER = re.compile(r"(?<!\S)[A-Za-z0-9]$")


class RowPage(NamedTuple):
    """The rows that have been read, and where more begin."""

    rows: list[ListRow]
    next_offset: int | None = None
    total: int | None = None
    caveat: str | None = None
    error: str | None = None
    #: What the index knows of the live sessions, which may be on no page.
    indexed_live: Sequence[ListRow] = ()

    def continued_by(self, old: "RowPage") -> "RowPage":
        """A first page that was read again, with the later pages that had been read before."""
        if not (self.next_offset and len(old.rows) > len(self.rows)):
            return self
        fresh = {row.session_id for row in self.rows}
        rest = [row for row in old.rows if row.session_id not in fresh]
        return self._replace(rows=self.rows + rest, next_offset=old.next_offset)


def as_typed(text: str) -> str:
    """The query for text whose last word may be unfinished. Empty if there is none yet."""
    if text.count('"') % 2:
        return f'{text}"' if text.strip('" ') else ""
    if _LONE_LETTER.search(text):  # It begins a large part of all words, so it would only be slow.
        return text[:-1].strip()
    return f"{text}*" if text[-1:].isalnum() else text.strip()


class SessionLister:
    """The user's filters and query, and the requests that they lead to."""

    def __init__(self, client: AsyncBaseClient, *, here: bool) -> None:
        self.client = client
        self.project: str | None = None
        with suppress(OSError):  # The directory may have been deleted.
            self.project = project_of(os.getcwd())
        self.here = here and self.project is not None
        #: Which bookmarks are listed in place of all sessions.
        self.only: Literal["saved", "deleted"] | None = None
        #: Enough to fill the screen, so that a key costs one search and no more of it than shows.
        self.search_page = 12
        #: What was typed.
        self.query = ""
        #: Both by session id, and the live ones in the order that they need attention.
        self.live: dict[str, ListRow] = {}
        self.saved: dict[str, BookmarkInfo] = {}
        #: The deleted bookmarks that still have their files.
        self.deleted: dict[str, BookmarkInfo] = {}
        #: Those that have ended lately, the latest first.
        self.ended: dict[str, ListRow] = {}
        # What the first screen needs is asked for while the screen is still being loaded.
        self._early_ps = [client.start(Ps())]
        self._early_lists = {"latest": self._start_latest(0), "live": self._start_live()}

    @property
    def is_latest(self) -> bool:
        return not (as_typed(self.query) or self.only)

    async def first_page(self) -> RowPage:
        try:
            return (await self.page())._replace(indexed_live=await self._indexed_live())
        except WatchError as error:
            return RowPage([], error=str(error))

    async def page(self, offset: int = 0) -> RowPage:
        early = self._early_lists.pop("latest", None)
        if early:
            await self.refresh_live()
        if self.only:
            return await self._list_saved(offset)
        if as_typed(self.query):
            return await self._search(offset)
        result = await (early or self._start_latest(offset)).result()
        rows = list(map(ListRow.of_session, result["sessions"]))
        return RowPage(rows, result.get("next_offset"), result["total"], _caveat_of(result))

    async def refresh_live(self) -> bool:
        """Whether anything has changed."""
        call = self._early_ps.pop() if self._early_ps else self.client.start(Ps())
        listed, known = await call.result(), list(self._team.values())
        live = with_circles_named(listed["sessions"])
        self.live = {each["session_id"]: ListRow.of_live(each) for each in live}
        self.ended = {each["session_id"]: ListRow.of_live(each) for each in listed.get("ended", ())}
        return list(self._team.values()) != known

    def up_to_date(self, row: ListRow) -> ListRow:
        """The row with what `ps` says of its session."""
        return row.with_live(self.live.get(row.session_id) or self.ended.get(row.session_id))

    @property
    def _team(self) -> dict[str, ListRow]:
        return self.live | self.ended

    async def _indexed_live(self) -> list[ListRow]:
        early = self._early_lists.pop("live", None)
        if not (self.live and self.is_latest):
            return []
        return list(
            map(ListRow.of_session, (await (early or self._start_live()).result())["sessions"])
        )

    async def refresh_saved(self) -> bool:
        """Whether anything has changed."""
        known = self.saved
        saved, any_deleted = await self._bookmarks(deleted=False)
        deleted, _ = await self._bookmarks(deleted=True) if any_deleted else ({}, False)
        if self.saved is not known:  # One was made meanwhile, which the result may lack.
            return await self.refresh_saved()
        has_changed = (saved, deleted) != (known, self.deleted)
        self.saved, self.deleted = saved, deleted
        return has_changed

    def note_saved(self, bookmark: BookmarkInfo) -> None:
        self.saved = self.saved | {bookmark["session_id"]: bookmark}
        self.deleted.pop(bookmark["session_id"], None)

    async def _bookmarks(self, *, deleted: bool) -> tuple[dict[str, BookmarkInfo], bool]:
        """All of one kind, and whether there are deleted ones."""
        found: dict[str, BookmarkInfo] = {}
        offset: int | None = 0
        while offset is not None:
            request = BookmarkList(deleted=deleted, limit=MAX_LIMIT, offset=offset)
            result = await self.client.call(request)
            found |= {each["session_id"]: each for each in result["bookmarks"]}
            offset = result.get("next_offset")
        return found, "deleted_count" in result

    def arrange(self, page: RowPage) -> list[ListRow]:
        """Each session once, with its present state. Among the latest, those of `ps` lead."""
        leading = [x for x in self._team.values() if self.is_latest and self.admits(x)]
        known = {row.session_id: row for row in (*leading, *page.rows)}
        known |= {row.session_id: row for row in page.indexed_live if row.session_id in known}
        return [
            replace(self.up_to_date(row), bookmark=self.saved.get(name))
            for name, row in known.items()
            if not self.only or name in (self.saved if self.only == "saved" else self.deleted)
        ]

    def admits(self, row: ListRow) -> bool:
        if not (self.here and self.project):
            return True
        return ProjectFilter((self.project,), None).admits(row.cwd, row.project)

    @property
    def _only_project(self) -> str | None:
        return self.project if self.here else None

    def _start_latest(self, offset: int) -> BackgroundCall[ListResult]:
        latest = ListSessions(project=self._only_project, limit=_PAGE, offset=offset, brief=True)
        return self.client.start(latest)

    def _start_live(self) -> BackgroundCall[ListResult]:
        return self.client.start(ListSessions(live=True, limit=MAX_LIMIT, brief=True))

    async def _search(self, offset: int) -> RowPage:
        search = Search(
            as_typed(self.query), project=self._only_project, limit=self.search_page, offset=offset
        )
        if self.query.startswith(_BY_MEANING) and (question := self.query[1:].strip()):
            search = replace(search, query=question, mode="hybrid")
        result = await self.client.call(search)
        # A memory file is found too, but there is nothing to read or resume.
        rows = [ListRow.of_hit(each) for each in result["sessions"] if each["session_id"]]
        return RowPage(rows, result.get("next_offset"), None, _caveat_of(result))

    async def _list_saved(self, offset: int) -> RowPage:
        query = as_typed(self.query).rstrip("*") or None
        deleted = self.only == "deleted"
        request = BookmarkList(query=query, deleted=deleted, limit=MAX_LIMIT, offset=offset)
        result = await self.client.call(request)
        known = self.deleted if deleted else self.saved
        known.update({each["session_id"]: each for each in result["bookmarks"]})
        rows = list(filter(self.admits, map(ListRow.of_bookmark, result["bookmarks"])))
        return RowPage(rows, result.get("next_offset"))


def _caveat_of(result: Caveats) -> str | None:
    return result.get("incomplete") or next(iter(result.get("warnings", ())), None)
