"""The list of bookmarks."""

from collections.abc import Iterable

import anyio

from watchd.bookmarks.saved_files import SavedSession, label_in, saved_folders
from watchd.settings.paths import Home
from watchd.store.bookmarks import Bookmark, BookmarkStore


class BookmarkCatalog:
    """The rows of ``state.db``, and the label of any saved session that has lost its row."""

    def __init__(self, home: Home, store: BookmarkStore) -> None:
        self._home = home
        self._store = store

    def saved_session(self, bookmark: Bookmark) -> SavedSession:
        return SavedSession(self._home, bookmark.provider, bookmark.session_id)

    async def newest_first(self) -> list[Bookmark]:
        """It includes the deleted ones."""
        rows = await self._store.all()
        found = rows + await anyio.to_thread.run_sync(self._unlisted, rows)
        return sorted(found, key=lambda each: each.saved_at, reverse=True)

    async def get(self, provider: str, session_id: str) -> Bookmark | None:
        folder = SavedSession(self._home, provider, session_id).folder
        row = await self._store.get(provider, session_id)
        return row or await anyio.to_thread.run_sync(label_in, folder)

    async def put(self, bookmarks: Iterable[Bookmark]) -> None:
        """Needs the library's lock. Labels come first, so that no row is ever without one."""
        for each in (bookmarks := list(bookmarks)):
            if each.edition:
                await anyio.to_thread.run_sync(self.saved_session(each).label, each)
        await self._store.put(bookmarks)

    async def forget_purged(self, now: float) -> None:
        await self._store.forget_purged(now)

    def _unlisted(self, rows: list[Bookmark]) -> list[Bookmark]:
        folders = saved_folders(self._home) - {self.saved_session(each).folder for each in rows}
        labels = {folder: label_in(folder) for folder in folders}
        # A copy that somebody made of a folder has a label too, and does not count.
        return [x for folder, x in labels.items() if x and self.saved_session(x).folder == folder]
