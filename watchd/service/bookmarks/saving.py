"""Saving, listing, showing, tagging and deleting bookmarks."""

import os
import time
from collections.abc import Callable, Iterable
from contextlib import suppress

import anyio
from msgspec.structs import replace

from watchd import next_steps
from watchd.api import bookmarks as api
from watchd.bookmarks import disk
from watchd.bookmarks.restore import export_obstacle
from watchd.bookmarks.saved_files import SavedSession, library_lock
from watchd.discovery.registry import SessionRef
from watchd.errors import InvalidArgument, NotFound, Unavailable, WatchError, quoted
from watchd.index.query.queries import validate_query
from watchd.service.bookmarks.lookup import (
    Library,
    as_shown,
    caveats_of,
    has_transcript,
    session_of,
)
from watchd.service.context import Context
from watchd.store.bookmarks import Bookmark, Outline
from watchd.store.database import is_disk_full
from watchd.tail.records import scrub
from watchd.util.paging import byte_limit, fit_to_bytes, list_bytes, next_offset
from watchd.util.projects import ProjectFilter
from watchd.util.text import fold_case
from watchd.util.wire import size_of

MAX_TAGS, MAX_TAG_CHARACTERS = 20, 100


class Bookmarks:
    """The handlers of `bookmark save`, `list`, `show`, `tag`, `delete` and `undelete`."""

    def __init__(self, library: Library) -> None:
        self._library = library

    async def bookmark_save(
        self, context: Context, request: api.BookmarkSave
    ) -> api.BookmarkSaveResult:
        await self._library.finish_interrupted_restore()
        summary = request.summary
        if summary and len(summary) > api.MAX_SUMMARY_CHARACTERS:
            raise InvalidArgument(f"Cut the summary to {api.MAX_SUMMARY_CHARACTERS:,} characters.")
        self._library.resumer(context)  # Bad settings are reported before anything is changed.
        if request.session is None:
            chosen = await self._likeliest(context, request.cwd)
        else:
            chosen = await self._named(context, request.session)
        files = SavedSession(self._library.home, chosen.provider.name, chosen.id)
        with disk.translate_errors("save the session", "save_bookmark"):
            async with library_lock(self._library.home):
                old = await self._library.get(chosen)
                kept = old if old and not old.deleted_at else None
                labels = _tags([*(kept.tags if kept else ()), *request.tags], request.untag)
                summary = kept.summary if kept and summary is None else scrub(summary or "").strip()
                saved, warnings = await anyio.to_thread.run_sync(_save, context, files, chosen, old)
                saved = replace(saved, tags=labels, summary=summary or None)
                await self._library.put([saved])
                await anyio.to_thread.run_sync(files.keep_only, saved.edition)
        [fields] = await self._library.describe(context, [saved])
        return {**fields, **caveats_of(warnings)}

    async def bookmark_list(
        self, context: Context, request: api.BookmarkList
    ) -> api.BookmarkListResult:
        query, offset = request.query, request.offset
        query = validate_query(query) if query and query.strip() else None
        every = await self._library.all(with_deleted=True)
        found = [x for x in every if bool(x.deleted_at) == request.deleted]
        found = [x for x in found if _fits(context, x, query, request.tag or None)]
        await self._library.add_digests(context, found)
        page = await self._library.describe(context, found[offset : offset + request.limit])
        page, total = fit_to_bytes(page, byte_limit(request.bounded)), len(found)
        result: api.BookmarkListResult = {"bookmarks": page, "total": total}
        if deleted := sum(bool(each.deleted_at) for each in every):
            result["deleted_count"] = deleted
        return {**result, **next_offset(offset + len(page), total)}

    async def bookmark_show(
        self, context: Context, request: api.BookmarkShow
    ) -> api.BookmarkShowResult:
        name, with_deleted = request.session, request.with_deleted
        bookmark = await self._library.named(context, name, with_deleted=with_deleted)
        await self._library.add_digests(context, [bookmark])
        about = bookmark.outline
        [fields] = await self._library.describe(context, [bookmark])
        counts: api.BookmarkCounts = {
            "message_count": about.message_count,
            "input_tokens": about.input_tokens,
            "output_tokens": about.output_tokens,
            "saved_in": self._library.version_of(bookmark).folder,
        }
        if obstacle := await anyio.to_thread.run_sync(self._export_obstacle, context, bookmark):
            counts["not_exportable"] = obstacle
        max_bytes = list_bytes() - size_of([fields, counts]) if request.bounded else None
        touched = fit_to_bytes(about.files_touched[request.offset :], max_bytes)
        rest = next_offset(request.offset + len(touched), len(about.files_touched))
        return {**fields, **counts, "files_touched": touched, **rest}

    def _export_obstacle(self, context: Context, bookmark: Bookmark) -> str | None:
        try:
            session = session_of(context, bookmark)
        except WatchError as error:  # Its agent has left the settings.
            return str(error)
        return export_obstacle(self._library.version_of(bookmark), session, bookmark.outline)

    async def bookmark_tag(self, context: Context, request: api.BookmarkTag) -> api.BookmarkInfo:
        def retag(old: Bookmark) -> Bookmark:
            return replace(old, tags=_tags([*_tags(old.tags, request.untag), *request.tags], ()))

        return await self._change(context, request.session, retag)

    async def bookmark_undelete(
        self, context: Context, request: api.BookmarkUndelete
    ) -> api.BookmarkInfo:
        def undelete(old: Bookmark) -> Bookmark:
            if not os.path.isdir(self._library.version_of(old).folder):  # A purge was cut short.
                raise NotFound(f"The files of {old.session_id} are gone. Save the session again.")
            return replace(old, deleted_at=None, deleted_by=None)

        return await self._change(context, request.session, undelete, with_deleted=True)

    async def _change(
        self,
        context: Context,
        name: str,
        change: Callable[[Bookmark], Bookmark],
        *,
        with_deleted: bool = False,
    ) -> api.BookmarkInfo:
        """Changes what is noted of a bookmark, and none of its saved files."""
        named = await self._library.named(context, name, with_deleted=with_deleted)
        with disk.translate_errors("change the bookmark", "save_bookmark"):
            async with library_lock(self._library.home):
                # It may have been saved again or purged while this waited for the lock.
                now = [x for x in await self._library.all(with_deleted=True) if x.key == named.key]
                if not now:
                    raise NotFound(f"That bookmark is gone. {next_steps.FIND_BOOKMARK()}")
                await self._library.put([changed := change(now[0])])
        [info] = await self._library.describe(context, [changed])
        return info

    async def bookmark_delete(
        self, context: Context, request: api.BookmarkDelete
    ) -> api.BookmarkDeleteResult:
        remove, purge, among = request.remove, request.purge, request.among
        chosen = [x for x in await self._library.newest_first() if x.deleted_by == request.attempt]
        chosen = chosen or await self._select(context, request)
        chosen = [each for each in chosen if among is None or each.session_id in among]
        shown = await self._library.describe(context, chosen)
        shown = fit_to_bytes(shown, byte_limit(request.bounded))
        if remove and chosen:
            with disk.translate_errors("delete the bookmark", "delete_bookmark"):
                await self._remove(chosen, request.attempt, purge=purge)
        return {"bookmarks": shown, "total": len(chosen), "removed": remove, "purge": purge}

    async def _select(self, context: Context, request: api.BookmarkDelete) -> list[Bookmark]:
        name, tag, query, purge = request.session, request.tag, request.query, request.purge
        given = [each for each in (name, tag, query) if each is not None]
        if not given or not all(map(str.strip, given)):
            raise InvalidArgument(
                "Nothing was deleted. Give a session, a tag or a query, and none that is empty."
            )
        if name is None:
            found = await self._library.all(with_deleted=purge)
        else:
            found = [await self._library.named(context, name, with_deleted=purge)]
        return [
            each for each in found if _fits(context, each, query and validate_query(query), tag)
        ]

    async def _remove(self, chosen: list[Bookmark], attempt: str, *, purge: bool) -> None:
        """The files go only once nothing lists them, and their row only once they have gone."""
        async with library_lock(self._library.home):
            keys, now = {each.key for each in chosen}, time.time()
            deleted = [
                replace(each, deleted_at=now, deleted_by=attempt)
                for each in await self._library.newest_first()
                if each.key in keys
            ]
            try:
                await self._library.put(deleted)
            except (OSError, Unavailable) as error:
                if not (purge and is_disk_full(error)):  # Then the files go first, to make room.
                    raise
            if purge:
                for each in deleted:
                    await anyio.to_thread.run_sync(self._library.saved_session(each).purge)
                await self._library.store.put(
                    replace(each, edition=None, tags=(), summary=None, outline=Outline())
                    for each in deleted
                )
                await self._library.store.forget_purged(now)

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
            await self._library.index.catch_up(context.scope.providers, context.report)
            if session := await self._library.index.latest(context.scope.providers, here):
                return session
        raise NotFound(
            f"No session has run in {quoted(directory, 300)}. {next_steps.NAME_SESSION()}"
        )


def _save(
    context: Context, files: SavedSession, session: SessionRef, old: Bookmark | None
) -> tuple[Bookmark, list[str]]:
    if not has_transcript(context, session):
        if not (old and old.edition):
            raise NotFound(
                f"Session {session.id} has no transcript, so there is nothing to save. "
                f"{next_steps.READ(session.id)}"
            )
        session = session_of(context, old)
    if old and old.edition:
        files.version(old.edition).repair(session, old.outline)
    provider, (number, warnings) = session.provider, files.add_version(session)
    outline = files.version(number).outline(session, old.outline if old else None)
    where = provider.name, session.id, provider.place, number
    return Bookmark(*where, time.time(), outline=outline), warnings


def _fits(context: Context, bookmark: Bookmark, query: str | None, tag: str | None) -> bool:
    return (as_shown(context, bookmark) if query else bookmark).fits(query, tag)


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
        raise InvalidArgument(f"A bookmark has at most {MAX_TAGS} tags. Take some off.")
    return tuple(unique.values())
