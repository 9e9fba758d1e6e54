"""Keeping a saved session up with the live one. It only ever adds, and it all blocks."""

import os
import time
from collections.abc import Iterator
from contextlib import closing, suppress
from typing import NamedTuple

from watchd.bookmarks import disk
from watchd.bookmarks.saved_files import FileCopy, SavedSession
from watchd.bookmarks.saved_version import CONVERSATION, Manifest, SavedVersion
from watchd.discovery.registry import SessionRef
from watchd.index.storage.entries import TextEntry, identity_in, text_of
from watchd.providers.base import Provider
from watchd.providers.parts.files import chunks_of
from watchd.providers.reading import entries_in
from watchd.tail.blobs import COMPRESSED_SUFFIX, open_blob


class FollowResult(NamedTuple):
    """What one round of ``follow`` did."""

    #: The version that now counts; None if nothing has changed.
    version: int | None
    #: The size of the files that had to be written whole, since their agent rewrites them.
    rewritten_bytes: int
    live_paths: list[str]


def follow(saved_session: SavedSession, number: int, session: SessionRef) -> FollowResult:
    """Adds what is new in the live files. Needs the library's lock, and a repaired version."""
    version, slot_of = saved_session.version(number), session.provider.session_files().slot_of
    if (manifest := version.manifest) is None:
        return FollowResult(None, 0, [])
    saved = {slot_of(path): path for path in manifest.files}
    with saved_session.live_copies(session) as copies:
        # An export can have the same id. The file that was saved counts for as long as it exists.
        ranked = sorted(copies, key=lambda x: (x.path in manifest.files, disk.size_of(x.source)))
        grown: dict[str, FileCopy] = {}
        rewritten: dict[str, FileCopy] = {}
        for slot, live in {slot_of(x.path): x for x in ranked}.items():
            if (path := saved.get(slot)) is None:
                grown[live.path] = live
            elif _is_longer(live, version, path, manifest):
                if disk.continues(live.source, version.folder + path):
                    is_plain = path == live.path and not path.endswith(COMPRESSED_SUFFIX)
                    (grown if is_plain else rewritten)[path] = live
                elif _keeps_every_entry(version, session, live.path):
                    rewritten[path] = live
        if grown:
            _append(version, manifest, grown)
        if rewritten:
            number = saved_session.add_version_replacing(number, rewritten)
        whole = [*rewritten.values(), *(x for x in copies if x.path == CONVERSATION)]
        size = sum(os.path.getsize(each.source) for each in whole)
    return FollowResult(number if grown or rewritten else None, size, [x.path for x in copies])


def lacks_some(version: SavedVersion, session: SessionRef) -> bool:
    """Whether the live transcripts hold what the saved ones do not. It is quick if they agree."""
    provider, listed = session.provider, version.listed_paths()
    if version.is_transcribed:
        # A file's time is stored with less precision than a float has.
        saved_at = os.path.getmtime(version.folder + CONVERSATION) + 1e-3
        return provider.written_at(session.id) > saved_at
    slot_of = provider.session_files().slot_of
    saved = {slot_of(path): version.folder + path for path in listed}
    originals = (x for x in listed if provider.session_at(x) and os.path.isfile(x))
    lives = {slot_of(x): x for x in (*provider.files.get(session.id, ()), *originals)}
    for slot, live in lives.items():
        if (copy := saved.get(slot)) is None:
            return True
        if disk.size_of(live) != disk.size_of(copy) and not disk.continues(copy, live):
            return True
    return False


def is_ahead(version: SavedVersion, session: SessionRef) -> bool:
    """Whether the agent has only an earlier part of what was saved."""
    if version.is_transcribed:
        return False
    saved = version.provider_of(session).extent(session.id).size
    return saved > session.provider.extent(session.id).size and not lacks_some(version, session)


def _is_longer(live: FileCopy, version: SavedVersion, path: str, manifest: Manifest) -> bool:
    """A saved file that is damaged is left as it is, for `doctor` to report."""
    with suppress(FileNotFoundError):
        is_longer = disk.size_of(live.source) > disk.size_of(saved := version.folder + path)
        if live.path == CONVERSATION and not is_longer and disk.continues(saved, live.source):
            os.utime(saved, (written_at := os.path.getmtime(live.source), written_at))
        return is_longer and disk.digest_of(saved) == manifest.files[path]
    return False


def _keeps_every_entry(version: SavedVersion, session: SessionRef, path: str) -> bool:
    """For agents that rewrite a transcript: whether it still has every saved entry, unchanged."""
    is_own = path == CONVERSATION or path in session.provider.files.get(session.id, ())
    if (owner := session.id if is_own else session.provider.session_at(path)) is None:
        return False
    live = session._replace(id=owner)
    saved = version.provider_of(live) if is_own else version.provider_of_subagent(live)
    session.provider.refresh(time.monotonic(), owner)
    texts = dict(_texts(*live))
    return saved is not None and all(
        identity in texts and texts[identity].startswith(text)
        for identity, text in _texts(saved, owner)
    )


def _texts(provider: Provider, session_id: str) -> Iterator[tuple[int, str]]:
    entries = entries_in(provider.reader(session_id))
    return ((identity_in(each), text_of(each)) for each in entries if isinstance(each, TextEntry))


def _append(version: SavedVersion, manifest: Manifest, grown: dict[str, FileCopy]) -> None:
    """The second manifest is the commit. Until then ``SavedVersion.repair`` undoes the append."""
    version.write_manifest(Manifest(manifest.files, is_growing=True))
    files = dict(manifest.files)
    for path, live in grown.items():
        saved, status = version.folder + path, os.stat(live.source)
        if path in files:
            disk.extend(saved, _from(live.source, files[path].size))
        else:
            disk.write_whole(saved, chunks_of(live.source))
        os.utime(saved, ns=(status.st_atime_ns, status.st_mtime_ns))
        files[path] = disk.digest_of(saved)
    version.write_manifest(Manifest(files))


def _from(path: str, offset: int) -> Iterator[bytes]:
    with closing(open_blob(path)) as blob:
        for start in range(offset, blob.size, step := 1 << 20):
            yield blob.read(start, min(step, blob.size - start))
