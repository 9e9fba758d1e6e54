"""A copy under new ids is another session, so it needs tombstones of its own. It all blocks."""

from collections.abc import Iterable, Iterator

from watchd.index.entries import Said, identity_in, text_of
from watchd.index.matching import is_offset
from watchd.index.schema import Source
from watchd.index.tombstones import Tombstones, text_mark
from watchd.index.writing import title_identity
from watchd.library.edition import Edition
from watchd.model import Details
from watchd.providers.base import Provider
from watchd.providers.packing import entries_in
from watchd.providers.roster import Session


def hand_down(
    tombstones: Tombstones, edition: Edition, session: Session, target: Session, paths: list[str]
) -> None:
    """Keeps what was pruned of the saved sessions out of those that ``paths`` will hold."""
    marks: set[int] = set()
    for each in _sessions_in(session, edition.paths(session)):
        if pruned := tombstones.of(_source_of(each)):
            copy_of = edition.provider_of if each == session else edition.provider_of_subagent
            if copy := copy_of(each):
                marks.update(_marks_in(copy, each.id, pruned))
    if marks:
        for each in _sessions_in(target, paths):
            tombstones.add(_source_of(each), marks)


def _sessions_in(session: Session, paths: Iterable[str]) -> list[Session]:
    ids = {session.id, *filter(None, map(session.provider.session_at, paths))}
    return [session._replace(id=each) for each in ids]


def _source_of(session: Session) -> Source:
    return Source(0, session.provider.name, session.id, b"")


def _marks_in(copy: Provider, session_id: str, pruned: frozenset[int]) -> Iterator[int]:
    """An offset is left out, since it names another record once paths are rewritten."""
    for entry in entries_in(copy.reader(session_id)):
        if isinstance(entry, Details):
            yield from pruned.intersection(map(title_identity, (entry.title, entry.name)))
        elif isinstance(entry, Said):
            identity, by_text = identity_in(entry), text_mark(entry.at, text_of(entry))
            if identity in pruned or (entry.at and by_text in pruned):
                yield by_text
                if not is_offset(entry.id):
                    yield identity
