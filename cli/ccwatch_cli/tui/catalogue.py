"""Which sessions the list shows: the latest, the saved, or those that a search finds."""

import os
import re
from contextlib import suppress
from typing import NamedTuple

from ccwatch_cli.tui.backend import Backend, Call
from watchd.client.connection import Json
from watchd.util.projects import ProjectFilter, project_of

#: States come from ``live``.
BRIEF = {"brief": True}
_PAGE, _MOST = 80, 1000
#: What ``live`` adds to a session.
_STANDING = ("state", "since", "reason", "outcome")
_IDENTITY = ("session_id", "provider", "project", "cwd", "parent_id")
_BY_MEANING = "?"
_LONE_LETTER = re.compile(r"(?<!\S)[A-Za-z0-9]$")


class Page(NamedTuple):
    rows: list[Json]
    next_offset: int | None = None
    total: int | None = None
    caveat: str | None = None

    @classmethod
    def of(cls, answer: Json, rows: list[Json]) -> "Page":
        caveat = answer.get("incomplete") or next(iter(answer.get("warnings", ())), None)
        return cls(rows, answer.get("next_offset"), answer.get("total"), caveat)

    def continued_by(self, old: "Page") -> "Page":
        """A first page that was read again, with the later pages that had been read before."""
        if not (self.next_offset and len(old.rows) > len(self.rows)):
            return self
        fresh = {row["session_id"] for row in self.rows}
        rest = [row for row in old.rows if row["session_id"] not in fresh]
        return self._replace(rows=self.rows + rest, next_offset=old.next_offset)


def as_typed(text: str) -> str:
    """The query for text whose last word may be unfinished. Empty if there is none yet."""
    if text.count('"') % 2:
        return f'{text}"' if text.strip('" ') else ""
    if _LONE_LETTER.search(text):  # It begins a large part of all words, so it would only be slow.
        return text[:-1].strip()
    return f"{text}*" if text[-1:].isalnum() else text.strip()


class Catalogue:
    def __init__(self, backend: Backend, *, here: bool) -> None:
        self._backend = backend
        self.project: str | None = None
        with suppress(OSError):  # The directory may have been deleted.
            self.project = project_of(os.getcwd())
        self.here = here and self.project is not None
        self.only_saved = False
        #: Enough to fill the screen, so that a key costs one search and no more of it than shows.
        self.search_page = 12
        #: What was typed.
        self.query = ""
        #: Both by session id, and the live ones in the order that they need attention.
        self.live: dict[str, Json] = {}
        self.saved: dict[str, Json] = {}
        # What the first screen needs is asked for while the screen is still being loaded.
        self._early = {
            "live": backend.begin("live"),
            "latest": self._begin_latest(0),
            "held": self._begin_held(),
        }

    @property
    def is_latest(self) -> bool:
        return not (as_typed(self.query) or self.only_saved)

    async def page(self, offset: int = 0) -> Page:
        early = self._early.pop("latest", None)
        if early:
            await self.refresh_live()
        if self.only_saved:
            return await self._saved(offset)
        if as_typed(self.query):
            return await self._found(offset)
        answer = await (early or self._begin_latest(offset)).answer()
        return Page.of(answer, answer["sessions"])

    async def refresh_live(self) -> bool:
        """Whether anything has changed."""
        early = self._early.pop("live", None)
        rows = (await (early or self._backend.begin("live")).answer())["sessions"]
        known, live = self.live, {}
        for row in rows:
            standing = {key: row.get(key) for key in (*_IDENTITY, *_STANDING) if key in row}
            live[row["session_id"]] = standing | {"mark": hash(row.get("last_message"))}
        self.live = live
        return list(live.items()) != list(known.items())

    async def held(self) -> list[Json]:
        """What the index knows of the live sessions, however long ago they were written."""
        early = self._early.pop("held", None)
        if not (self.live and self.is_latest):
            return []
        return list((await (early or self._begin_held()).answer())["sessions"])

    async def refresh_saved(self) -> bool:
        """Whether anything has changed."""
        known = self.saved
        saved: dict[str, Json] = {}
        offset: int | None = 0
        while offset is not None:
            answer = await self._backend.call("bookmarks", limit=_MOST, offset=offset)
            saved |= {each["session_id"]: each for each in answer["bookmarks"]}
            offset = answer.get("next_offset")
        if self.saved is not known:  # One was made meanwhile, which the answer may lack.
            return await self.refresh_saved()
        self.saved = saved
        return saved != known

    def arranged(self, rows: list[Json], held: list[Json]) -> list[Json]:
        """Each session once, with its present state. Among the latest, the live ones lead."""
        known: dict[str, Json] = {}
        if self.is_latest:
            indexed = {row["session_id"]: row for row in held}
            known = {x: indexed.get(x, {}) for x, row in self.live.items() if self.admits(row)}
        for row in rows:
            known[row["session_id"]] = known.get(row["session_id"]) or row
        return [
            row | {"state": None} | self.live.get(name, {}) | {"saved": self.saved.get(name)}
            for name, row in known.items()
        ]

    def admits(self, row: Json) -> bool:
        if not (self.here and self.project):
            return True
        return ProjectFilter((self.project,), None).admits(row.get("cwd"), row.get("project"))

    @property
    def _where(self) -> Json:
        return {"project": self.project} if self.here else {}

    def _begin_latest(self, offset: int) -> Call:
        return self._backend.begin(
            "sessions", where=self._where, limit=_PAGE, offset=offset, manner=BRIEF
        )

    def _begin_held(self) -> Call:
        return self._backend.begin("sessions", live=True, limit=_MOST, manner=BRIEF)

    async def _found(self, offset: int) -> Page:
        asked = {"query": as_typed(self.query)}
        if self.query.startswith(_BY_MEANING) and (question := self.query[1:].strip()):
            asked = {"query": question, "mode": "hybrid"}
        answer = await self._backend.call(
            "search", where=self._where, limit=self.search_page, offset=offset, **asked
        )
        # A memory file is found too, but there is nothing to read or resume.
        return Page.of(answer, [each for each in answer["sessions"] if each["session_id"]])

    async def _saved(self, offset: int) -> Page:
        query = as_typed(self.query).rstrip("*") or None
        answer = await self._backend.call("bookmarks", query=query, limit=_MOST, offset=offset)
        page = Page.of(answer, list(filter(self.admits, answer["bookmarks"])))
        return page._replace(total=None) if self.here else page
