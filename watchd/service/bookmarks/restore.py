"""The ways back into a session: restoring it, exporting it, and the command that resumes it."""

import os
from contextlib import suppress
from dataclasses import dataclass

import anyio

from watchd import next_steps
from watchd.api import bookmarks as api
from watchd.api.request import Request
from watchd.bookmarks import disk, restore
from watchd.bookmarks.resuming import check_directory
from watchd.bookmarks.saved_files import library_lock
from watchd.discovery.registry import SessionRef
from watchd.errors import InvalidArgument, NotFound, WatchError, quoted
from watchd.model import Details
from watchd.providers.base import Provider
from watchd.providers.rewriting import Relocation
from watchd.service.bookmarks.lookup import Library, caveats_of, has_transcript, session_of
from watchd.service.context import Context
from watchd.store.bookmarks import Bookmark
from watchd.system import kernel
from watchd.util.display.shell import shell_line
from watchd.util.paging import fit_to_bytes, list_bytes


@dataclass
class RestoreOperations:
    """The handlers of `bookmark restore`, `bookmark export` and `resume`."""

    library: Library

    async def bookmark_restore(
        self, context: Context, request: api.BookmarkRestore
    ) -> api.BookmarkRestoreResult:
        bookmark = await self.library.named(context, request.session)
        origin, about = session_of(context, bookmark), bookmark.outline
        if not request.anywhere and origin.provider not in context.scope.with_absent().providers:
            raise InvalidArgument(
                f"This session was saved from {origin.provider.root}, which is no agent's own "
                f"folder. Run `ccwatch bookmark restore {origin.id}` in a shell, or export it."
            )
        resumed = origin._replace(id=about.parent_id or origin.id)
        line = self.library.resumer(context).line(resumed, about.cwd)
        with disk.translate_errors("restore the session", "restore_bookmark"):
            async with library_lock(self.library.home):
                bookmark = await self.library.of(origin) or bookmark
                saved = (
                    self.library.home,
                    self.library.version_of(bookmark),
                    origin,
                    bookmark.outline,
                )
                placed = await anyio.to_thread.run_sync(restore.restore_files, *saved)
        is_behind = await anyio.to_thread.run_sync(self.library.index_has_more, bookmark)
        if placed.added and is_behind:
            placed.warnings.append(
                "The session went on after it was last saved, so the agent will not know its later "
                f"messages. {next_steps.READ(origin.id)}"
            )
        try:
            check_directory(about.cwd, resumed, is_saved=not about.parent_id)
        except NotFound as error:
            placed.warnings.insert(0, str(error))
        restored, kept = _fit_paths(request, placed.added), _fit_paths(request, placed.kept)
        result: api.BookmarkRestoreResult = {
            "session_id": origin.id,
            "restored": restored,
            "kept": kept,
            "resume_command": line,
        }
        if left_out := len(placed.added + placed.kept) - len(restored + kept):
            result["left_out"] = left_out
        return {**result, **caveats_of(placed.warnings)}

    async def bookmark_export(
        self, context: Context, request: api.BookmarkExport
    ) -> api.BookmarkExportResult:
        cwd = await anyio.to_thread.run_sync(_directory, context, request.directory)
        bookmark = await self.library.named(context, request.session)
        origin, about = session_of(context, bookmark), bookmark.outline
        old_cwd = restore.check_exportable(origin, about)
        seed = request.attempt if request.new_id else None
        move = Relocation(old_cwd, cwd, request.rewrite_paths, seed, request.at)
        target = SessionRef(_folder_for(context, origin.provider), move.id_for(origin.id))
        resumer = self.library.resumer(context)
        with disk.translate_errors("export the session", "export_bookmark"):
            async with library_lock(self.library.home):
                bookmark = await self.library.of(origin) or bookmark
                saved = (
                    self.library.home,
                    self.library.version_of(bookmark),
                    origin,
                    bookmark.outline,
                )
                placed = await anyio.to_thread.run_sync(restore.export_files, *saved, move, target)
        [info] = await self.library.describe(context, [bookmark])
        if info.get("behind") and not placed.kept:
            placed.warnings.append(
                "The session has gone on since it was saved. Only what was saved is there."
            )
        result: api.BookmarkExportResult = {
            "session_id": target.id,
            "cwd": cwd,
            "files": _fit_paths(request, placed.added + placed.kept),
            "resume_command": resumer.line(target, cwd),
        }
        if left_out := len(placed.added + placed.kept) - len(result["files"]):
            result["left_out"] = left_out
        return {**result, **caveats_of(placed.warnings)}

    async def resume(self, context: Context, request: api.Resume) -> api.ResumeResult:
        await self.library.finish_interrupted_restore()
        named, bookmark, details = await self._about(context, request.session)
        if parent := details.parent_id or (bookmark and bookmark.outline.parent_id):
            named, bookmark, details = await self._about(context, parent)
        return await anyio.to_thread.run_sync(
            self._find_command, context, named, bookmark, details.cwd, request.fork
        )

    async def _about(
        self, context: Context, name: str
    ) -> tuple[SessionRef, Bookmark | None, Details]:
        session = await context.known_session(name)
        details = await anyio.to_thread.run_sync(session.provider.details, session.id)
        return session, await self.library.of(session), details

    def _find_command(
        self,
        context: Context,
        session: SessionRef,
        bookmark: Bookmark | None,
        directory: str | None,
        fork: bool,
    ) -> api.ResumeResult:
        provider, resumer = session.provider, self.library.resumer(context)
        is_gone = not has_transcript(context, session)
        if is_gone and bookmark and bookmark.outline.is_transcribed:
            why = restore.conversation_only_message(session)
            raise NotFound(f"Session {session.id} is gone. {why}")
        command = resumer.command(session, fork=fork)
        if is_gone:
            raise _gone(session, bookmark)
        check_directory(directory, session, is_saved=bookmark is not None)
        warnings = []
        if bookmark and self._lacks_files(session, bookmark):
            warnings.append(
                f"Some of the session's files are gone. {next_steps.RESTORE(session.id)}"
            )
        is_open = provider.liveness.presence(session.id, context.as_of).is_live
        if is_open and not fork:
            warnings.append(f"Another process has this session open. {next_steps.FORK()}")
        if resumer.settings.prompt and not provider.resuming.prompt_flag:
            warnings.append(f"No way is known to give {provider.title} the resume prompt.")
        cwd = directory or context.caller.cwd or context.caller.home
        return {
            "session_id": session.id,
            "command": command,
            "cwd": cwd,
            "is_open": is_open,
            "line": shell_line(command, cwd),
            **caveats_of(warnings),
        }

    def _lacks_files(self, session: SessionRef, bookmark: Bookmark) -> bool:
        with suppress(OSError, WatchError):  # The library must not stand in the agent's way.
            if not (version := self.library.version_of(bookmark)).is_transcribed:
                return not all(restore.current_paths(version, session).values())
        return False


def _gone(session: SessionRef, bookmark: Bookmark | None) -> NotFound:
    if bookmark is None:
        return NotFound(
            f"Session {session.id} has no transcript and no bookmark, so it cannot be resumed. "
            f"{next_steps.READ(session.id)}"
        )
    check_directory(bookmark.outline.cwd, session, is_saved=True)
    return NotFound(
        f"The transcript of session {session.id} is gone, but it is bookmarked. "
        f"{next_steps.RESTORE(session.id)}",
        session_id=session.id,
        restorable=True,
    )


def _folder_for(context: Context, origin: Provider) -> Provider:
    """The one that it came from, if that is an agent's own; else the caller's."""
    known = [each for each in context.scope.with_absent().providers if each.name == origin.name]
    return origin if origin in known else known[0]


def _directory(context: Context, given: str) -> str:
    """With links resolved, as an agent that runs there sees it."""
    path = context.caller.absolute(given)
    if not (given.strip() and os.path.isdir(path)):
        raise InvalidArgument(f"{quoted(given, 300)} is not a directory. Make it first.")
    return kernel.real_path(path)


def _fit_paths(request: Request[object], paths: list[str]) -> list[str]:
    return fit_to_bytes(paths, list_bytes() // 4 if request.bounded else None)
