"""The saved files of bookmarks, each against its digest."""

from collections.abc import Iterator
from contextlib import suppress

import anyio

from watchd.bookmarks.saved_files import SavedSession, label_in, library_lock, saved_folders
from watchd.bookmarks.saved_version import DAMAGE_ADVICE, describe_damage
from watchd.discovery.registry import ProviderRegistry, SessionRef
from watchd.doctor.findings import Finding, format_count, ok, problem
from watchd.doctor.stores import bookmark_rows
from watchd.settings.paths import Home
from watchd.store.bookmarks import Bookmark

_LOCK_SECONDS = 10.0


def library(home: Home) -> Iterator[Finding]:
    if not (bookmarks := _bookmarks(home)):
        return
    problems = list(_problems(home, bookmarks))

    async def check_again() -> list[Finding]:
        async with library_lock(home, _LOCK_SECONDS):
            return list(_problems(home, _bookmarks(home)))

    if problems and home.library.is_dir():  # A save may have been under way.
        with suppress(OSError):
            problems = anyio.run(check_again)
    count = format_count(len(bookmarks), "bookmark")
    yield from problems or [ok(f"The saved files of {count} are sound.", path=str(home.library))]


def _bookmarks(home: Home) -> list[Bookmark]:
    labels = filter(None, map(label_in, sorted(saved_folders(home))))
    found = {(x.provider, x.session_id): x for x in (*labels, *bookmark_rows(home))}
    return [each for each in found.values() if each.edition and not each.deleted_at]


def _problems(home: Home, bookmarks: list[Bookmark]) -> Iterator[Finding]:
    registry = ProviderRegistry(home)
    for each in (each for each in bookmarks if each.provider in registry.names):
        saved = SavedSession(home, each.provider, each.session_id).version(each.edition)
        provider = registry.at_place(each.provider, each.place, each.session_id)
        facts = {"path": saved.folder, "session_id": each.session_id}
        if damage := saved.damage(SessionRef(provider, each.session_id), each.outline):
            yield problem(describe_damage(saved, damage, each.session_id), DAMAGE_ADVICE, **facts)
        elif not (saved.manifest or saved.awaits_digests):
            cure = "Delete it. New digests are then made of the files as they are."
            yield problem(f"The list of digests {saved.manifest_path} is damaged.", cure, **facts)
