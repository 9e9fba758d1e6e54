"""Finding bookmarks, and showing them. What changes the library builds on this."""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass

import anyio

from watchd import next_steps
from watchd.api.bookmarks import BookmarkInfo
from watchd.api.request import Caveats
from watchd.bookmarks.atomic_add import AtomicFileSet
from watchd.bookmarks.following import lacks_some
from watchd.bookmarks.outline import with_plain_summary, with_worker_name
from watchd.bookmarks.resuming import Resumer
from watchd.bookmarks.saved_files import SavedSession, label_in, library_lock, saved_folders
from watchd.bookmarks.saved_version import SavedVersion
from watchd.discovery.registry import SessionRef
from watchd.errors import Ambiguous, NotFound, WatchError, quoted
from watchd.index.index import Index
from watchd.index.storage.database import FAULTS
from watchd.index.storage.schema import BETWEEN, Role
from watchd.providers.base import Provider
from watchd.service.context import Context
from watchd.settings.config import Settings
from watchd.settings.paths import Home
from watchd.store.bookmarks import Bookmark, BookmarkStore
from watchd.tail.records import scrub
from watchd.util.display.headlines import copied_title, is_copy_of, joined_title
from watchd.util.display.short_ids import MIN_PREFIX
from watchd.util.text import fold_case
from watchd.util.times import format_time
from watchd.watch.resolve import LISTED_CANDIDATES, is_full_id

_WARNINGS_SHOWN = 5
_LINKING_SECONDS = 0.5  # For a process that is alive to link its files into place.


@dataclass(frozen=True)
class Library:
    """The bookmarks of a home: the rows of ``state.db``, and any label that has lost its row."""

    home: Home
    store: BookmarkStore
    index: Index

    async def finish_interrupted_restore(self) -> None:
        """Or an export. Without this, a kill would leave a session with half of its files."""
        if (pending := AtomicFileSet(self.home)).has_journal:
            with suppress(OSError):  # A sandbox, or a frozen process with the lock, stops no wait.
                patience = _LINKING_SECONDS if pending.is_committed else 0
                async with library_lock(self.home, patience):
                    await anyio.to_thread.run_sync(pending.finish)

    def saved_session(self, bookmark: Bookmark) -> SavedSession:
        return SavedSession(self.home, bookmark.provider, bookmark.session_id)

    def version_of(self, bookmark: Bookmark) -> SavedVersion:
        return self.saved_session(bookmark).version(bookmark.edition)

    def resumer(self, context: Context) -> Resumer:
        return Resumer(Settings.load(self.home), context.caller)

    async def newest_first(self) -> list[Bookmark]:
        """It includes the deleted ones."""
        rows = await self.store.all()
        found = rows + await anyio.to_thread.run_sync(self._unlisted, rows)
        return sorted(found, key=lambda each: each.saved_at, reverse=True)

    async def get(self, session: SessionRef) -> Bookmark | None:
        folder = SavedSession(self.home, session.provider.name, session.id).folder
        row = await self.store.get(session.provider.name, session.id)
        return row or await anyio.to_thread.run_sync(label_in, folder)

    async def put(self, bookmarks: list[Bookmark]) -> None:
        """Needs the library's lock. Labels come first, so that no row is ever without one."""
        for each in bookmarks:
            if each.edition:
                await anyio.to_thread.run_sync(self.saved_session(each).label, each)
        await self.store.put(bookmarks)

    def _unlisted(self, rows: list[Bookmark]) -> list[Bookmark]:
        folders = saved_folders(self.home) - {self.saved_session(each).folder for each in rows}
        labels = {folder: label_in(folder) for folder in folders}
        # A copy that somebody made of a folder has a label too, and does not count.
        return [x for folder, x in labels.items() if x and self.saved_session(x).folder == folder]

    async def all(self, *, with_deleted: bool = False) -> list[Bookmark]:
        """``with_deleted`` adds those that were deleted and still have their files."""
        found = await self.newest_first()
        return [x for x in found if x.edition and (with_deleted or not x.deleted_at)]

    async def of(self, session: SessionRef) -> Bookmark | None:
        found = await self.get(session)
        return found if found and not found.deleted_at else None

    async def named(self, context: Context, name: str, *, with_deleted: bool = False) -> Bookmark:
        await self.finish_interrupted_restore()
        bookmarks = await self.all(with_deleted=True)
        if not (found := _called(context, bookmarks, name)):
            with suppress(NotFound):
                session = await context.known_session(name)
                key = session.provider.name, session.id
                found = [each for each in bookmarks if (each.provider, each.session_id) == key]
        if not with_deleted and found and all(each.deleted_at for each in found):
            step = next_steps.UNDELETE(found[0].session_id)
            raise NotFound(f"The bookmark {quoted(name)} is deleted, but has its files. {step}")
        found = [each for each in found if with_deleted or not each.deleted_at]
        if len(found) > 1:
            listed = found[:LISTED_CANDIDATES]
            raise Ambiguous(
                f"{quoted(name)} fits {len(found)} bookmarks. Give one of these ids, the last "
                f"saved first: {', '.join(each.session_id for each in listed)}.",
                candidates=[{"session_id": x.session_id, "provider": x.provider} for x in listed],
            )
        if not found:
            raise NotFound(f"There is no bookmark {quoted(name)}. {next_steps.FIND_BOOKMARK()}")
        return found[0]

    async def sessions_called(self, context: Context, name: str, search: bool) -> list[SessionRef]:
        """``search`` looks among the saved subagents too."""
        with suppress(WatchError):  # A store that fails must stop no wait.
            bookmarks = await self.all()
            if found := _called(context, bookmarks, name):
                return [session_of(context, each) for each in found]
            if search and bookmarks and is_full_id(name):
                held = await anyio.to_thread.run_sync(self.holding, context, bookmarks, name)
                return [SessionRef(session_of(context, held[0]).provider, name)] if held else []
        return []

    def holding(
        self, context: Context, bookmarks: list[Bookmark], subagent: str, parent: str | None = None
    ) -> tuple[Bookmark, Provider] | None:
        """The first bookmark with which a subagent was saved, and the copy. Blocks."""
        for each in bookmarks:
            version = self.version_of(each)
            with suppress(OSError, WatchError):
                if each.session_id == parent or any(subagent in x for x in version.listed_paths()):
                    session = session_of(context, each)._replace(id=subagent)
                    if copy := version.provider_of_subagent(session):
                        return each, copy
        return None

    async def add_digests(self, context: Context, bookmarks: list[Bookmark]) -> None:
        """For those that version 0.1.0 saved, if the library can be written just now."""
        for each in bookmarks:
            if (version := self.version_of(each)).awaits_digests:
                with suppress(OSError, WatchError):
                    async with library_lock(self.home, _LINKING_SECONDS):
                        session = session_of(context, each)
                        await anyio.to_thread.run_sync(version.repair, session, each.outline)

    def index_has_more(self, bookmark: Bookmark) -> bool:
        """Whether it has messages from after the last that was saved. Blocks."""
        about = bookmark.outline
        with suppress(*FAULTS), self.index.indexer.database.reading() as db:
            if source := db.document(bookmark.provider, scrub(bookmark.session_id)):
                is_later = (source.updated_at or 0) > (about.updated_at or 0)
                pruned = db.vacated(f"{BETWEEN} AND role != '{Role.TOOL}'", *source.keys(1))
                return is_later and source.messages + len(pruned) > about.message_count
        return False

    async def still_holding(self, sessions: Collection[tuple[str, str | None]]) -> list[str]:
        """Warnings for whoever has pruned those, each a provider and an id."""
        bookmarks = await self.all(with_deleted=True)
        if not (ids := [x.session_id for x in bookmarks if (x.provider, x.session_id) in sessions]):
            return []
        listed = ", ".join(ids[:LISTED_CANDIDATES])
        if len(ids) > LISTED_CANDIDATES:
            listed += f" and {len(ids) - LISTED_CANDIDATES} more"
        return [
            f"A bookmark still holds what was saved of {listed}. "
            "To be rid of that too, run `ccwatch bookmark delete SESSION --purge`."
        ]

    async def describe(self, context: Context, bookmarks: list[Bookmark]) -> list[BookmarkInfo]:
        resumer = self.resumer(context)

        def describe(bookmark: Bookmark) -> BookmarkInfo:
            about, is_gone, line = as_shown(context, bookmark).outline, True, None
            is_behind = self.index_has_more(bookmark)
            with suppress(WatchError):  # Its agent may have left the settings.
                session = session_of(context, bookmark)
                is_gone = not has_transcript(context, session)
                resumed = session._replace(id=about.parent_id or session.id)
                if not (is_gone and about.is_transcribed):
                    line = resumer.line(resumed, about.cwd)
                if not (is_gone or is_behind):
                    with suppress(OSError):  # Damage is for `doctor` to tell.
                        is_behind = lacks_some(self.version_of(bookmark), session)
            info: BookmarkInfo = {
                "session_id": bookmark.session_id,
                "provider": bookmark.provider,
                "title": about.title,
                "summary": bookmark.summary or about.summary,
                "tags": list(bookmark.tags),
                "cwd": about.cwd,
                "project": about.project,
                "branch": about.branch,
                "saved_at": format_time(bookmark.saved_at),
                "updated_at": format_time(about.updated_at),
                "transcript_gone": is_gone,
                "resume_command": line,
            }
            if about.task:
                info["task"] = about.task
            if about.is_transcribed:
                info["conversation_only"] = True
            if is_behind:
                info["behind"] = True
            if bookmark.deleted_at:
                info["deleted_at"] = format_time(bookmark.deleted_at)
            return info

        return await anyio.to_thread.run_sync(lambda: list(map(describe, bookmarks)))


def session_of(context: Context, bookmark: Bookmark) -> SessionRef:
    """In the folder from which it was saved."""
    registry = context.scope.registry
    registry.validate_name(bookmark.provider)
    provider = registry.at_place(bookmark.provider, bookmark.place, bookmark.session_id)
    return SessionRef(provider, bookmark.session_id)


def has_transcript(context: Context, session: SessionRef) -> bool:
    """Blocks."""
    session.provider.refresh(context.as_of, session.id)
    return session.id in session.provider.files


def caveats_of(warnings: list[str]) -> Caveats:
    return {"warnings": warnings[:_WARNINGS_SHOWN]} if warnings else {}


def as_shown(context: Context, bookmark: Bookmark) -> Bookmark:
    return with_worker_name(with_plain_summary(bookmark), context.scope.workers)


def _called(context: Context, bookmarks: list[Bookmark], name: str) -> list[Bookmark]:
    name = copied_title(name)
    wanted = fold_case(name)
    if found := [each for each in bookmarks if each.session_id == name]:
        return found
    return [
        each
        for each in bookmarks
        if (len(name) >= MIN_PREFIX and fold_case(each.session_id).startswith(wanted))
        or any(is_copy_of(wanted, fold_case(x)) for x in _titles_of(context, each) if x)
    ]


def _titles_of(context: Context, bookmark: Bookmark) -> tuple[str | None, ...]:
    shown = with_worker_name(bookmark, context.scope.workers).outline
    return bookmark.outline.title, joined_title(shown.title, shown.task)
