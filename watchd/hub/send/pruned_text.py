"""What was pruned from this machine's index, and is still in the transcripts that events quote."""

import time
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from watchd.discovery.registry import SessionRef
from watchd.index.storage.entries import identity_in, text_of
from watchd.index.storage.schema import Document
from watchd.index.storage.tombstones import Tombstones, text_mark
from watchd.model import Message, ToolCall, TurnEnd
from watchd.tail.marks import Gap
from watchd.util.call_text import call_text

_FILE_CLOCK_SECONDS = 60.0  # A file's time may come from another machine's clock.


class PrunedText(NamedTuple):
    """The pruned entries of one session, in the forms in which an event may quote them."""

    identities: frozenset[int] = frozenset()
    texts: frozenset[str] = frozenset()
    #: The whole text of each tool call, of which an event lists a command or a path.
    calls: tuple[str, ...] = ()

    def spares(self, part: str) -> bool:
        """Whether that command or path is in no pruned call."""
        return not any(part in call for call in self.calls)


def find_pruned_text(session: SessionRef, tombstones: Tombstones) -> PrunedText:
    """It includes its subagents' calls, since its own events list those. Blocks."""
    own, provider = _pruned_in_one(session, tombstones), session.provider
    listed = tuple(provider.files) if tombstones.version else ()
    if not (others := set(tombstones.among(provider.name, listed)) - {session.id}):
        return own
    until = max(map(provider.written_at, others)) + _FILE_CLOCK_SECONDS
    subagents = (SessionRef(provider, x) for x in _subagents_of(session, until) if x in others)
    calls = [call for each in subagents for call in _pruned_in_one(each, tombstones).calls]
    return own._replace(calls=(*own.calls, *calls))


def _pruned_in_one(session: SessionRef, tombstones: Tombstones) -> PrunedText:
    pruned = tombstones.of(Document(0, session.provider.name, session.id, b""))
    reader, more = session.provider.reader(session.id), bool(pruned)
    texts, calls = set(), []
    with suppress(Gap):
        while more:
            steps, more = reader.read((Message, ToolCall))
            for entry in (entry for step in steps for entry in step.entries):
                if isinstance(entry, Message) and _is_among(entry, pruned):
                    texts.add(entry.text)
                elif isinstance(entry, ToolCall) and identity_in(entry) in pruned:
                    texts |= {entry.summary, call_text(entry.name, entry.input)}
                    calls.append(f"{entry.summary}\n{text_of(entry)}")
    return PrunedText(pruned, frozenset(texts), tuple(calls))


def _is_among(message: Message, pruned: frozenset[int]) -> bool:
    is_moved = message.at is not None and text_mark(message.at, text_of(message)) in pruned
    return is_moved or identity_in(message) in pruned


def _subagents_of(session: SessionRef, until: float) -> Iterator[str]:
    """At any depth, of the turns that began by then."""
    provider, as_of, seen = session.provider, time.monotonic(), {session.id}
    for parent in (unread := [session.id]):
        for name in _delegations_in(SessionRef(provider, parent), until):
            found = set(provider.waiting.subagent_ids(parent, name, as_of)) - seen
            seen |= found
            unread += found
            yield from found


def _delegations_in(session: SessionRef, until: float) -> set[str]:
    reader, more, names = session.provider.reader(session.id), True, set[str]()
    with suppress(Gap):
        while more:
            steps, more = reader.read((TurnEnd,))
            for end in (x for step in steps for x in step.entries if isinstance(x, TurnEnd)):
                if (end.started_at or 0) > until:
                    return names
                names.update(end.effects.subagents)
    return names.union(reader.turns.running.subagents if reader.turns.running else ())
