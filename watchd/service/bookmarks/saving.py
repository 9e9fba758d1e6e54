"""Saving, listing, showing and deleting bookmarks."""

import time
from collections.abc import Iterable
from contextlib import suppress

import anyio
from msgspec.structs import replace

from watchd.bookmarks import disk
from watchd.bookmarks.saved_files import SavedSession, library_lock
from watchd.discovery.registry import SessionRef
from watchd.errors import InvalidArgument, NotFound, Unavailable, quoted
from watchd.index.query.queries import validate_query
from watchd.service.bookmarks.lookup import (
    Library,
    caveats_of,
    has_transcript,
    outline_in,
    session_of,
)
from watchd.service.context import Context
from watchd.service.filters import AS_USUAL, Limit, Offset, OutputOptions
from watchd.store.bookmarks import Bookmark, Outline
from watchd.store.database import is_disk_full
from watchd.tail.records import scrub
from watchd.util.paging import fit_to_bytes
from watchd.util.projects import ProjectFilter
from watchd.util.text import fold_case
from watchd.util.wire import Json, size_of

MAX_TAGS, MAX_TAG_CHARACTERS, MAX_SUMMARY_CHARACTERS = 20, 100, 2000


class Bookmarks:
    def __init__(self, library: Library) -> None:
        self._library = library
        self._store = library.store

    async def save(
        self,
        context: Context,
        session: str | None = None,
        tags: tuple[str, ...] = (),
        cwd: str | None = None,
        summary: str | None = None,
        untag: tuple[str, ...] = (),
        manner: OutputOptions = AS_USUAL,
    ) -> Json:
        """A summary that was given stays until another is. An empty one takes it back."""
        if summary and len(summary) > MAX_SUMMARY_CHARACTERS:
            raise InvalidArgument(f"Cut the summary to {MAX_SUMMARY_CHARACTERS:,} characters.")
        self._library.resumer(context)  # Bad settings are reported before anything is changed.
        if session is None:
            chosen = await self._likeliest(context, cwd)
        else:
            chosen = await self._named(context, session)
        shelf = SavedSession(self._library.home, chosen.provider.name, chosen.id)
        with disk.translate_errors("save the session", "save_bookmark"):
            async with library_lock(self._library.home):
                old = await self._store.get(chosen.provider.name, chosen.id)
                kept = old if old and not old.deleted_at else None
                labels = _tags([*(kept.tags if kept else ()), *tags], untag)
                summary = kept.summary if kept and summary is None else scrub(summary or "").strip()
                saved, warnings = await anyio.to_thread.run_sync(_save, context, shelf, chosen, old)
                saved = replace(saved, tags=labels, summary=summary or None)
                await self._store.put([saved])
                await anyio.to_thread.run_sync(shelf.keep_only, saved.edition)
        [fields] = await self._library.described(context, [saved])
        return fields | caveats_of(warnings)

    async def listed(
        self,
        context: Context,
        query: str | None = None,
        tag: str | None = None,
        limit: Limit = 50,
        offset: Offset = 0,
        manner: OutputOptions = AS_USUAL,
    ) -> Json:
        query = validate_query(query) if query and query.strip() else None
        found = [each for each in await self._library.all() if each.fits(query, tag or None)]
        await self._library.add_digests(context, found)
        page = await self._library.described(context, found[offset : offset + limit])
        end = offset + len(page := fit_to_bytes(page, manner.room))
        rest = {"next_offset": end} if end < len(found) else {}
        return {"bookmarks": page, "total": len(found), **rest}

    async def shown(
        self, context: Context, session: str, offset: Offset = 0, manner: OutputOptions = AS_USUAL
    ) -> Json:
        """``offset`` counts the files touched."""
        bookmark = await self._library.named(context, session)
        await self._library.add_digests(context, [bookmark])
        about = bookmark.outline
        [fields] = await self._library.described(context, [bookmark])
        fields |= {
            "message_count": about.message_count,
            "input_tokens": about.input_tokens,
            "output_tokens": about.output_tokens,
            "saved_in": self._library.edition_of(bookmark).folder,
        }
        room = manner.room and manner.room - size_of(fields)
        touched = fit_to_bytes(list(about.files_touched[offset:]), room)
        end = offset + len(touched)
        rest = {"next_offset": end} if end < len(about.files_touched) else {}
        return fields | {"files_touched": touched, **rest}

    async def delete(
        self,
        context: Context,
        session: str | None = None,
        tag: str | None = None,
        query: str | None = None,
        purge: bool = False,
        remove: bool = False,
        among: tuple[str, ...] | None = None,
        attempt: str | None = None,
        manner: OutputOptions = AS_USUAL,
    ) -> Json:
        """Without ``remove``, only says what would go. ``among`` holds it to the ids shown."""
        everyone = await self._store.newest_first()
        chosen = [each for each in everyone if attempt and each.deleted_by == attempt]
        chosen = chosen or await self._doomed(context, session, tag, query, purge)
        chosen = [each for each in chosen if among is None or each.session_id in among]
        shown = fit_to_bytes(await self._library.described(context, chosen), manner.room)
        if remove and chosen:
            with disk.translate_errors("delete the bookmark", "delete_bookmark"):
                await self._remove(chosen, attempt, purge=purge)
        return {"bookmarks": shown, "total": len(chosen), "removed": remove, "purge": purge}

    async def _doomed(
        self, context: Context, name: str | None, tag: str | None, query: str | None, purge: bool
    ) -> list[Bookmark]:
        given = [each for each in (name, tag, query) if each is not None]
        if not given or not all(map(str.strip, given)):
            raise InvalidArgument(
                "Nothing was deleted. Give a session, a tag or a query, and none that is empty."
            )
        if name is None:
            found = await self._library.all(with_deleted=purge)
        else:
            found = [await self._library.named(context, name, with_deleted=purge)]
        return [each for each in found if each.fits(query and validate_query(query), tag)]

    async def _remove(self, chosen: list[Bookmark], attempt: str | None, *, purge: bool) -> None:
        """The files go only once nothing lists them, and their row only once they have gone."""
        async with library_lock(self._library.home):
            keys, now = {(each.provider, each.session_id) for each in chosen}, time.time()
            deleted = [
                replace(each, deleted_at=now, deleted_by=attempt)
                for each in await self._store.newest_first()
                if (each.provider, each.session_id) in keys
            ]
            try:
                await self._store.put(deleted)
            except (OSError, Unavailable) as error:
                if not (purge and is_disk_full(error)):  # Then the files go first, to make room.
                    raise
            if purge:
                for each in deleted:
                    await anyio.to_thread.run_sync(self._store.saved_session(each).purge)
                await self._store.put(
                    replace(each, edition=None, tags=(), summary=None, outline=Outline())
                    for each in deleted
                )
                await self._store.forget_purged(now)

    async def _named(self, context: Context, name: str) -> SessionRef:
        """Saving brings back a bookmark that was deleted, if it still has its files."""
        try:
            return await context.known_session(name)
        except NotFound:
            with suppress(NotFound):
                deleted = await self._library.named(context, name, with_deleted=True)
                return session_of(context, deleted)
            raise

    async def _likeliest(self, context: Context, cwd: str | None) -> SessionRef:
        """The caller's own, unless it is not in the directory given; else the latest there."""
        if cwd is not None and not cwd.strip():
            raise InvalidArgument("The directory is empty. If it came from a variable, check that.")
        here = ProjectFilter.of(directory := context.caller.absolute(cwd or "."), context.caller)
        if own := await context.caller_session():
            details = await anyio.to_thread.run_sync(own.provider.details, own.id)
            if cwd is None or here.admits(details.cwd, None):
                parent = details.parent_id
                return await context.session_with(own.provider.name, parent) if parent else own

        if cwd is not None or context.caller.cwd:
            await self._library.desk.catch_up(context.places.providers, context.report)
            if session := await self._library.desk.latest(context.places.providers, here):
                return session
        raise NotFound(
            f"No session has run in {quoted(directory, 300)}. "
            "Name one that `ccwatch list` shows, or give its directory with --cwd."
        )


def _save(
    context: Context, shelf: SavedSession, session: SessionRef, old: Bookmark | None
) -> tuple[Bookmark, list[str]]:
    if not has_transcript(context, session):
        if not (old and old.edition):
            raise NotFound(
                f"Session {session.id} has no transcript, so there is nothing to save. "
                "`ccwatch show` gives what the index has kept of it, if anything."
            )
        session = session_of(context, old)
    if old and old.edition:
        shelf.version(old.edition).repair(session, old.outline)
    provider, (number, warnings) = session.provider, shelf.add_version(session)
    outline = outline_in(shelf.version(number), session, old.outline if old else None)
    where = provider.name, session.id, provider.place, number
    return Bookmark(*where, time.time(), outline=outline), warnings


def _tags(tags: Iterable[str], without: Iterable[str]) -> tuple[str, ...]:
    unique: dict[str, str] = {}
    for tag in (scrub(each).strip() for each in tags):
        if not 0 < len(tag) <= MAX_TAG_CHARACTERS:
            raise InvalidArgument(
                f"The tag {quoted(tag, 40)} will not do. Give 1 to {MAX_TAG_CHARACTERS} characters."
            )
        unique.setdefault(fold_case(tag), tag)
    for tag in without:
        unique.pop(fold_case(tag.strip()), None)
    if len(unique) > MAX_TAGS:
        raise InvalidArgument(f"A bookmark has at most {MAX_TAGS} tags. Drop some with --untag.")
    return tuple(unique.values())
