"""What is known of each saved session. Its files are in the library."""

import os
from collections.abc import Iterable
from typing import Any

import msgspec
from msgspec import Struct

from watchd.store.database import StoreDatabase
from watchd.util.display.headlines import joined_title
from watchd.util.text import fold_case

_PURGED_SECONDS = 86400  # A purged row stays so long, to answer a repeat of its deletion.


class Outline(Struct, frozen=True, omit_defaults=True):
    """What the saved transcript says of itself. Its prose is masked before it is cut."""

    title: str | None = None
    summary: str = ""
    #: The title, unless it is only the start of the first prompt.
    given_title: str | None = None
    #: Only if the title is a name: what the title would be otherwise.
    task: str | None = None
    cwd: str | None = None
    project: str | None = None
    branch: str | None = None
    parent_id: str | None = None
    updated_at: float | None = None
    message_count: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    files_touched: tuple[str, ...] = ()
    #: Only its conversation is saved, since the agent keeps it in a database.
    is_transcribed: bool = False


class Bookmark(Struct, frozen=True):
    """A saved session. The fields are the table's columns."""

    provider: str
    session_id: str
    #: The agent's folder that it was saved from.
    place: str
    #: The number of its current saved version. None once it is purged.
    edition: int | None
    saved_at: float
    tags: tuple[str, ...] = ()
    #: A summary that the user gave, which takes the place of the outline's.
    summary: str | None = None
    outline: Outline = Outline()
    deleted_at: float | None = None
    #: The attempt that deleted it, by which a repeat gives the same answer.
    deleted_by: str | None = None

    @property
    def key(self) -> tuple[str, str]:
        return self.provider, self.session_id

    def fits(self, query: str | None, tag: str | None) -> bool:
        if tag is not None and fold_case(tag.strip()) not in map(fold_case, self.tags):
            return False
        about = self.outline
        title = joined_title(about.title, about.task)
        parts = self.session_id, title, self.summary or about.summary, about.cwd, about.branch
        text = fold_case("\n".join(filter(None, (*parts, *self.tags))))
        return all(word in text for word in fold_case(query or "").split())


COLUMNS = ", ".join(Bookmark.__struct_fields__)


class BookmarkStore:
    """The table ``bookmarks``."""

    def __init__(self, database: StoreDatabase) -> None:
        self._database = database

    async def all(self) -> list[Bookmark]:
        """The deleted ones too."""
        return await self._select("1")

    async def get(self, provider: str, session_id: str) -> Bookmark | None:
        key = provider, os.fsencode(session_id)  # An id can be a file's name, and so not UTF-8.
        return next(iter(await self._select("provider = ? AND session_id = ?", *key)), None)

    async def put(self, bookmarks: Iterable[Bookmark]) -> None:
        sql = f"REPLACE INTO bookmarks ({COLUMNS}) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)"
        async with self._database.transaction() as connection:
            await connection.executemany(sql, map(_row, bookmarks))

    async def forget_purged(self, now: float) -> None:
        sql = "DELETE FROM bookmarks WHERE edition IS NULL AND deleted_at < ?"
        await self._database.change(sql, now - _PURGED_SECONDS)

    async def _select(self, condition: str, *values: object) -> list[Bookmark]:
        sql = f"SELECT {COLUMNS} FROM bookmarks WHERE {condition}"
        return [bookmark_from_row(row) for row in await self._database.query(sql, *values)]


def bookmark_from_row(row: tuple[Any, ...]) -> Bookmark:
    provider, session_id, place, edition, saved_at, tags, summary, outline, *deletion = row
    where = provider, os.fsdecode(session_id), os.fsdecode(place), edition
    tags = msgspec.json.decode(tags, type=tuple[str, ...])
    outline = msgspec.json.decode(outline, type=Outline)
    return Bookmark(*where, saved_at, tags, summary, outline, *deletion)


def _row(each: Bookmark) -> tuple[object, ...]:
    tags, outline = (msgspec.json.encode(value).decode() for value in (each.tags, each.outline))
    where = each.provider, os.fsencode(each.session_id), os.fsencode(each.place), each.edition
    return *where, each.saved_at, tags, each.summary, outline, each.deleted_at, each.deleted_by
