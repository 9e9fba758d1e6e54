"""Keeps what was pruned out of a copy under new ids, which is another session. It all blocks.

The index's tombstones are copied at once. A hub may be away, so for it the copy's origin is
recorded, and its tombstones are copied when the copy is first sent.
"""

import os
from collections.abc import Iterable, Iterator, Mapping

import msgspec

from watchd.bookmarks import disk
from watchd.bookmarks.saved_version import SavedVersion
from watchd.discovery.registry import SessionRef
from watchd.index.ingest.matching import is_offset
from watchd.index.storage.entries import TextEntry, identity_in, text_of
from watchd.index.storage.schema import Document
from watchd.index.storage.tombstones import Tombstones, text_mark
from watchd.index.storage.writing import title_identity
from watchd.masking import mask
from watchd.model import Details, Message, Prompt, ToolCall
from watchd.providers.reading import entries_in
from watchd.providers.rewriting import Relocation
from watchd.settings.paths import Home
from watchd.store.exports import ExportRecord, hub_digest, record_path
from watchd.tail.records import scrub


def carry_over(
    home: Home,
    version: SavedVersion,
    session: SessionRef,
    move: Relocation,
    copy: SessionRef,
    paths: Iterable[str],
) -> None:
    """From the saved session and its subagents, to the copy and those that ``paths`` will hold."""
    tombstones, origins = Tombstones(home.index), _sessions_in(session, version.paths(session))
    ids = {each.id: move.id_for(each.id) for each in origins}
    marks, rewritten, offsets = set[int](), dict[int, int](), list[int]()
    for each in origins:
        provider_of = version.provider_of if each == session else version.provider_of_subagent
        if not (provider := provider_of(each)):
            continue
        pruned = tombstones.of(_document_of(each))
        for entry in entries_in(provider.reader(each.id)):
            if isinstance(entry, Details):
                marks |= pruned.intersection(map(title_identity, (entry.title, entry.name)))
            elif isinstance(entry, TextEntry):
                marks.update(_marks_of(entry, pruned, ids) if pruned else ())
                for old, new in _quotes_of(entry, each, move, ids):
                    if old != new:
                        rewritten[hub_digest(scrub(mask(old)))] = hub_digest(scrub(mask(new)))
                if is_offset(entry.id):
                    offsets.append(identity_in(entry))
    for each in _sessions_in(copy, paths):
        if marks:
            tombstones.add(_document_of(each), marks)
        if each.id not in ids:  # One that keeps its id keeps its tombstones.
            title_from = session.id if each == copy else None
            record = ExportRecord(list(ids), title_from, rewritten, offsets)
            disk.write_whole(str(record_path(home, each.id)), [msgspec.json.encode(record)])


def _sessions_in(session: SessionRef, paths: Iterable[str]) -> list[SessionRef]:
    ids = {session.id, *filter(None, map(session.provider.session_at, paths))}
    return [session._replace(id=each) for each in ids]


def _document_of(session: SessionRef) -> Document:
    return Document(0, session.provider.name, session.id, b"")


def _marks_of(entry: TextEntry, pruned: frozenset[int], ids: Mapping[str, str]) -> Iterator[int]:
    """An offset is left out, since it names another record once paths are rewritten."""
    identity, text = identity_in(entry), text_of(entry)
    by_text = text_mark(entry.at, text)
    if identity in pruned or (entry.at and by_text in pruned):
        yield from (by_text, text_mark(entry.at, _with_new_ids(text, ids)))
        if not is_offset(entry.id):
            yield identity


def _quotes_of(
    entry: TextEntry, session: SessionRef, move: Relocation, ids: Mapping[str, str]
) -> Iterator[tuple[str, str]]:
    """What a hub may get of an entry, each as it was saved and as it is in the copy."""
    if isinstance(entry, Prompt | Message):
        yield entry.text, _with_new_ids(entry.text, ids)
    elif isinstance(entry, ToolCall):
        touched = session.provider.session_files().touched_by(entry)
        for path in (entry.summary, *(os.path.join(move.old_directory, x) for x in touched)):
            yield path, move.path_for(path)


def _with_new_ids(text: str, ids: Mapping[str, str]) -> str:
    for old, new in ids.items():
        text = text.replace(old, new)
    return text
