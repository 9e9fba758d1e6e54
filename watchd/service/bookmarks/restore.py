"""The ways back into a session: restoring it, exporting it, and the command that resumes it."""

import os
import secrets
import time
from contextlib import suppress

import anyio

from watchd.bookmarks import disk
from watchd.bookmarks.restore import (
    conversation_only_message,
    current_paths,
    export_files,
    restore_files,
)
from watchd.bookmarks.resuming import check_directory
from watchd.bookmarks.saved_files import library_lock
from watchd.discovery.registry import SessionRef
from watchd.errors import InvalidArgument, NotFound, WatchError, quoted
from watchd.model import Details
from watchd.providers.base import Provider
from watchd.providers.kit.rewriting import Relocation
from watchd.service.bookmarks.lookup import Library, caveats_of, has_transcript, session_of
from watchd.service.context import Context
from watchd.service.filters import AS_USUAL, OutputOptions
from watchd.store.bookmarks import Bookmark
from watchd.util.paging import fit_to_bytes
from watchd.util.shell import shell_line
from watchd.util.wire import Json


class RestoreOperations:
    def __init__(self, library: Library) -> None:
        self._library = library

    async def restore(
        self,
        context: Context,
        session: str,
        anywhere: bool = False,
        manner: OutputOptions = AS_USUAL,
    ) -> Json:
        """``anywhere`` is for a caller that runs this in its own process, with its own rights."""
        bookmark = await self._library.named(context, session)
        origin, about = session_of(context, bookmark), bookmark.outline
        if not anywhere and origin.provider not in _known_folders(context):
            raise InvalidArgument(
                f"This session was saved from {origin.provider.root}, which is no agent's own "
                f"folder. Run `ccwatch bookmark restore {origin.id}` in a shell, or export it."
            )
        resumed = origin._replace(id=about.parent_id or origin.id)
        line = self._library.resumer(context).line(resumed, about.cwd)
        with disk.translate_errors("restore the session", "restore_bookmark"):
            async with library_lock(self._library.home):
                bookmark = await self._library.of(origin) or bookmark
                saved = self._library.edition_of(bookmark), origin, bookmark.outline
                placed = await anyio.to_thread.run_sync(restore_files, *saved, self._library.home)
        is_behind = await anyio.to_thread.run_sync(self._library.index_has_more, bookmark)
        if placed.added and is_behind:
            placed.warnings.append(
                "The session went on after it was last saved, so the agent will not know its later "
                f"messages. `ccwatch show {origin.id}` prints them."
            )
        try:
            check_directory(about.cwd, resumed, is_saved=not about.parent_id)
        except NotFound as error:
            placed.warnings.insert(0, str(error))
        paths = _paths(manner, restored=placed.added, kept=placed.kept)
        fields = {"session_id": origin.id, **paths, "resume_command": line}
        return fields | caveats_of(placed.warnings)

    async def export(
        self,
        context: Context,
        session: str,
        directory: str,
        new_id: bool = False,
        rewrite_paths: bool = True,
        attempt: str | None = None,
        at: float | None = None,
        manner: OutputOptions = AS_USUAL,
    ) -> Json:
        """``attempt`` and ``at`` name one call, so that a repeat of it makes the same new id."""
        cwd = await anyio.to_thread.run_sync(_directory, context, directory)
        bookmark = await self._library.named(context, session)
        origin, about = session_of(context, bookmark), bookmark.outline
        if about.is_transcribed:
            raise InvalidArgument(conversation_only_message(origin))
        if about.parent_id:
            raise InvalidArgument(
                f"A subagent goes with its parent. Save and export {about.parent_id} instead."
            )
        if not about.cwd:
            raise InvalidArgument(
                "This transcript names no directory, so there is none to change. "
                "`ccwatch bookmark restore` puts it back where it was."
            )
        seed = (attempt or secrets.token_hex(16)) if new_id else None
        move = Relocation(about.cwd, cwd, rewrite_paths, seed, at or time.time())
        target = SessionRef(_folder_for(context, origin.provider), move.id_for(origin.id))
        resumer = self._library.resumer(context)
        with disk.translate_errors("export the session", "export_bookmark"):
            async with library_lock(self._library.home):
                bookmark = await self._library.of(origin) or bookmark
                saved = self._library.edition_of(bookmark), origin, bookmark.outline
                placed = await anyio.to_thread.run_sync(
                    export_files, *saved, move, target, self._library.home
                )
        [described] = await self._library.described(context, [bookmark])
        if described.get("behind") and not placed.kept:
            placed.warnings.append(
                "The session has gone on since it was saved. Only what was saved is there."
            )
        return {
            "session_id": target.id,
            "cwd": cwd,
            **_paths(manner, files=placed.added + placed.kept),
            "resume_command": resumer.line(target, cwd),
        } | caveats_of(placed.warnings)

    async def resumption(self, context: Context, session: str, fork: bool = False) -> Json:
        named, bookmark, details = await self._about(context, session)
        if parent := details.parent_id or (bookmark and bookmark.outline.parent_id):
            named, bookmark, details = await self._about(context, parent)
        return await anyio.to_thread.run_sync(
            self._resumption, context, named, bookmark, details.cwd, fork
        )

    async def _about(
        self, context: Context, name: str
    ) -> tuple[SessionRef, Bookmark | None, Details]:
        session = await context.known_session(name)
        details = await anyio.to_thread.run_sync(session.provider.details, session.id)
        return session, await self._library.of(session), details

    def _resumption(
        self,
        context: Context,
        session: SessionRef,
        bookmark: Bookmark | None,
        directory: str | None,
        fork: bool,
    ) -> Json:
        provider, resumer = session.provider, self._library.resumer(context)
        is_gone = not has_transcript(context, session)
        if is_gone and bookmark and bookmark.outline.is_transcribed:
            raise NotFound(f"Session {session.id} is gone. {conversation_only_message(session)}")
        command = resumer.command(session, fork=fork)
        if is_gone:
            raise _gone(session, bookmark)
        check_directory(directory, session, is_saved=bookmark is not None)
        warnings = []
        if bookmark and self._lacks_files(session, bookmark):
            warnings.append(
                "Some of the session's files are gone. "
                f"`ccwatch bookmark restore {session.id}` puts them back."
            )
        is_open = provider.liveness.presence(session.id, context.as_of).is_live
        if is_open and not fork:
            warnings.append("Another process has this session open. --fork goes on in a copy.")
        if resumer.settings.prompt and not provider.resuming.prompt_flag:
            warnings.append(f"No way is known to give {provider.title} the resume prompt.")
        cwd = directory or context.caller.cwd or context.caller.home
        fields = {"session_id": session.id, "command": command, "cwd": cwd, "is_open": is_open}
        return fields | {"line": shell_line(command, cwd)} | caveats_of(warnings)

    def _lacks_files(self, session: SessionRef, bookmark: Bookmark) -> bool:
        with suppress(OSError, WatchError):  # The library must not stand in the agent's way.
            if not (edition := self._library.edition_of(bookmark)).is_transcribed:
                return not all(current_paths(edition, session).values())
        return False


def _gone(session: SessionRef, bookmark: Bookmark | None) -> NotFound:
    if bookmark is None:
        return NotFound(
            f"Session {session.id} has no transcript and no bookmark, so it cannot be resumed. "
            "`ccwatch show` gives what the index has kept of it, if anything."
        )
    check_directory(bookmark.outline.cwd, session, is_saved=True)
    return NotFound(
        f"The transcript of session {session.id} is gone, but it is bookmarked. "
        f"Put it back with `ccwatch bookmark restore {session.id}`.",
        session_id=session.id,
        restorable=True,
    )


def _known_folders(context: Context) -> list[Provider]:
    return context.places.with_absent().providers


def _folder_for(context: Context, origin: Provider) -> Provider:
    """The one that it came from, if that is an agent's own; else the caller's."""
    known = [each for each in _known_folders(context) if each.name == origin.name]
    return origin if origin in known else known[0]


def _directory(context: Context, given: str) -> str:
    """With links resolved, as an agent that runs there sees it."""
    path = context.caller.absolute(given)
    if not (given.strip() and os.path.isdir(path)):
        raise InvalidArgument(f"{quoted(given, 300)} is not a directory. Make it first.")
    return os.path.realpath(path)


def _paths(manner: OutputOptions, **lists: list[str]) -> Json:
    room = manner.room and manner.room // 4
    shown = {key: fit_to_bytes(paths, room) for key, paths in lists.items()}
    left_out = sum(len(lists[key]) - len(shown[key]) for key in lists)
    return shown | ({"left_out": left_out} if left_out else {})
