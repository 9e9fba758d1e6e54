"""Bookmarks keep up with their sessions: by themselves in the daemon, and at every `sync`."""

import math
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field

import anyio
from msgspec.structs import replace

from watchd.bookmarks.following import follow
from watchd.bookmarks.saved_files import library_lock
from watchd.errors import WatchError
from watchd.providers.kit.file_provider import newest_write
from watchd.service.bookmarks.lookup import Library, has_transcript, session_of
from watchd.service.context import Context
from watchd.store.bookmarks import Bookmark
from watchd.util.log import log

_START_SECONDS = 1.0  # Whoever started the daemon is served first.
_LOCK_SECONDS = 5.0
_SHORTEST_PAUSE_SECONDS = 1.0
_RETRY_SECONDS = 15.0
_PAUSE_FACTOR = 50  # So that this work takes about 2 % of the time.
_REWRITTEN_BYTES_A_SECOND = 64 << 10  # On average, for a file that must be written whole.


@dataclass(slots=True)
class _Seen:
    #: Changes when the session or a subagent of its writes.
    stamp: object = None
    live_paths: list[str] = field(default_factory=list)
    #: On the monotonic clock.
    not_before: float = 0.0


class Followers:
    """Appends to each saved copy what its session has written since."""

    def __init__(self, library: Library) -> None:
        self._library = library
        self._seen: dict[tuple[str, str], _Seen] = {}
        self._changed = anyio.Event()

    def notify(self) -> None:
        """Some transcript may have changed."""
        self._changed.set()

    async def serve(self, new_context: Callable[[], Awaitable[Context]]) -> None:
        await anyio.sleep(_START_SECONDS)
        while True:
            self._changed, began, due = anyio.Event(), time.monotonic(), math.inf
            try:
                due = await self._round(await new_context(), paced=True)
            except WatchError as error:
                log.warning("Cannot list the bookmarks: %s", error.code)
            took = time.monotonic() - began
            await anyio.sleep(min(max(_SHORTEST_PAUSE_SECONDS, took * 10), _RETRY_SECONDS))
            with anyio.move_on_after(due - time.monotonic()):
                await self._changed.wait()

    async def catch_up(self, context: Context) -> None:
        try:
            await self._round(context, paced=False)
        except WatchError as error:
            log.warning("Cannot list the bookmarks: %s", error.code)

    async def _round(self, context: Context, *, paced: bool) -> float:
        """Returns when one that was put off is due."""
        await self._library.finish_interrupted_restore()  # Its files would have set this off.
        bookmarks, due = await self._library.all(), math.inf
        if not bookmarks:
            return due
        keys = [(each.provider, each.session_id) for each in bookmarks]
        known = self._seen = {key: self._seen.get(key) or _Seen() for key in keys}
        pairs = list(zip(bookmarks, known.values(), strict=True))
        stamps = await anyio.to_thread.run_sync(lambda: [_stamp(context, *x) for x in pairs])
        for (bookmark, seen), stamp in zip(pairs, stamps, strict=True):
            if stamp != seen.stamp and not (paced and time.monotonic() < seen.not_before):
                try:
                    await self._follow(context, bookmark, seen)
                    seen.stamp = stamp
                except Exception as error:  # It says that it is behind, and must stop nothing.
                    log.warning("Cannot bring a bookmark up to date: %s", type(error).__name__)
                    seen.not_before = time.monotonic() + _RETRY_SECONDS
            if stamp != seen.stamp:
                due = min(due, seen.not_before)
        return due

    async def _follow(self, context: Context, bookmark: Bookmark, seen: _Seen) -> None:
        library, session = self._library, session_of(context, bookmark)
        files = library.saved_session(bookmark)

        def work(saved: Bookmark) -> Bookmark:
            began, version = time.thread_time(), library.version_of(saved)
            version.repair(session, saved.outline)
            if not (saved.edition and has_transcript(context, session)):
                return saved
            number, rewritten_bytes, seen.live_paths = follow(files, saved.edition, session)
            if number:
                outline = files.version(number).outline(session, saved.outline)
                saved = replace(saved, edition=number, outline=outline)
            pause = (time.thread_time() - began) * _PAUSE_FACTOR
            pause = max(pause, rewritten_bytes / _REWRITTEN_BYTES_A_SECOND)
            seen.not_before = time.monotonic() + pause
            return saved

        async with library_lock(library.home, _LOCK_SECONDS):
            if saved := await library.of(session):
                with anyio.CancelScope(shield=True):  # The row must describe what was appended.
                    if (now := await anyio.to_thread.run_sync(work, saved)) != saved:
                        await library.put([now])
                        await anyio.to_thread.run_sync(files.keep_only, now.edition)


def _stamp(context: Context, bookmark: Bookmark, seen: _Seen) -> object:
    try:
        session = session_of(context, bookmark)
        if not has_transcript(context, session):
            return bookmark.saved_at
        provider = session.provider
        wrote_at = (
            provider.waiting.subagents_wrote_at(session.id, ()),
            newest_write(seen.live_paths),
        )
        return bookmark.saved_at, provider.extent(session.id), wrote_at
    except Exception:  # Its agent may have left the settings, or its folder be unreadable.
        return seen.stamp
