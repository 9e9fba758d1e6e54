"""A copy under new ids is another session, so it needs tombstones of its own. It all blocks."""

from collections.abc import Iterable, Iterator, Mapping

from watchd.bookmarks.saved_version import SavedVersion
from watchd.discovery.registry import SessionRef
from watchd.index.ingest.matching import is_offset
from watchd.index.storage.entries import TextEntry, identity_in, text_of
from watchd.index.storage.schema import Document
from watchd.index.storage.tombstones import Tombstones, text_mark
from watchd.index.storage.writing import title_identity
from watchd.model import Details
from watchd.providers.kit.rewriting import Relocation
from watchd.providers.reading import entries_in


def marks_for_copy(
    tombstones: Tombstones, version: SavedVersion, session: SessionRef, move: Relocation
) -> set[int]:
    """Those that know, in the copy, what was pruned of the saved sessions."""
    marks: set[int] = set()
    saved = _sessions_in(session, version.paths(session))
    ids = {each.id: move.id_for(each.id) for each in saved}
    for each in saved:
        if pruned := tombstones.of(_source_of(each)):
            copy_of = version.provider_of if each == session else version.provider_of_subagent
            if copy := copy_of(each):
                marks.update(_marks_in(SessionRef(copy, each.id), pruned, ids))
    return marks


def add_marks(tombstones: Tombstones, marks: set[int], copy: SessionRef, paths: list[str]) -> None:
    """To the session and its subagents, which ``paths`` will hold."""
    for each in _sessions_in(copy, paths):
        tombstones.add(_source_of(each), marks)


def _sessions_in(session: SessionRef, paths: Iterable[str]) -> list[SessionRef]:
    ids = {session.id, *filter(None, map(session.provider.session_at, paths))}
    return [session._replace(id=each) for each in ids]


def _source_of(session: SessionRef) -> Document:
    return Document(0, session.provider.name, session.id, b"")


def _marks_in(saved: SessionRef, pruned: frozenset[int], ids: Mapping[str, str]) -> Iterator[int]:
    """An offset is left out, since it names another record once paths are rewritten."""
    for entry in entries_in(saved.provider.reader(saved.id)):
        if isinstance(entry, Details):
            yield from pruned.intersection(map(title_identity, (entry.title, entry.name)))
        elif isinstance(entry, TextEntry):
            identity, text = identity_in(entry), text_of(entry)
            by_text = text_mark(entry.at, text)
            if identity in pruned or (entry.at and by_text in pruned):
                for old, new in ids.items():  # The copy's text names subagents by their new ids.
                    text = text.replace(old, new)
                yield from (by_text, text_mark(entry.at, text))
                if not is_offset(entry.id):
                    yield identity
