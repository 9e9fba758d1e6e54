"""What the index lacks: sessions that are new, have changed, or have gone, and hints of which."""

import json
import os
import threading
import time
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple
from zlib import crc32

from watchd.discovery.provider_errors import ProviderErrors
from watchd.index.ingest.edits import UNCHECKED
from watchd.index.storage.schema import Db, Document
from watchd.providers.base import Provider
from watchd.providers.kit.decoding import READING
from watchd.providers.reading import SizeAndTime
from watchd.tail.records import scrub

#: A provider's name and a session's id.
Name = tuple[str, str]

_AMONG = "IN (SELECT value FROM json_each(?))"


class IndexJob(NamedTuple):
    """A session that has to be read."""

    #: Those whose folders have the session. The first has the copy that counts.
    providers: Sequence[Provider]
    session_id: str
    extent: SizeAndTime
    #: About how many bytes there are to read.
    weight: int
    #: Of a session in a database, if that has just been checked.
    checksum: int | None = None

    @property
    def provider(self) -> Provider:
        return self.providers[0]

    @property
    def name(self) -> Name:
        return self.provider.name, self.session_id


class _Known(NamedTuple):
    """The columns of a document that tell whether it is up to date."""

    place: bytes = b""
    size: int = -1
    written_at: float = 0.0
    is_present: bool = False
    needs_rereading: bool = False
    given_name: str | None = None
    reading: int = READING
    changed_at: float | None = None
    stamp: int | None = None


_COLUMNS = ", ".join(("provider", "name", *_Known._fields))


@dataclass(slots=True)
class Backlog:
    """The sessions to read, those that have gone, and the folders that could not be listed."""

    #: The most recently written first.
    jobs: list[IndexJob] = field(default_factory=list)
    gone: list[Name] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    #: All sessions of some agent were looked at.
    is_whole: bool = False

    @property
    def ids(self) -> set[str]:
        return {job.session_id for job in self.jobs} | {name for _, name in self.gone}


class ChangedSessions:
    """Collects ids for one reader, from when it first takes them. None stands for all."""

    def __init__(self) -> None:
        self._ids: set[str] | None = None
        self._lock = threading.Lock()

    def note(self, ids: set[str] | None) -> None:
        with self._lock:
            self._ids = None if ids is None or self._ids is None else self._ids | ids

    def take(self) -> set[str] | None:
        with self._lock:
            ids, self._ids = self._ids, set()
        return ids


def find_backlog(
    db: Db,
    providers: Sequence[Provider],
    only: Collection[str] | None,
    checksums: Mapping[Provider, Mapping[str, int]],
    *,
    relist: bool = True,
    is_watched: bool = False,
    renew: bool = True,
) -> Backlog:
    """Look at every session, or ``only`` at some, which then count as changed.

    ``relist`` costs a look at every folder, which is needless if no file came or went.
    ``is_watched`` says that ``only`` has every session that was written to.
    ``renew`` includes sessions that are unchanged, but were read by older decoders.
    """
    backlog, faults, wanted = Backlog(), ProviderErrors(), None if only is None else set(only)
    found: dict[Name, dict[Provider, SizeAndTime]] = defaultdict(dict)
    for provider in providers:
        with faults.of(provider):
            if relist and is_watched:
                provider.refresh_listing(time.monotonic())
            elif relist:
                provider.refresh_all(time.monotonic())
            if wanted is not None:
                wanted.update(*map(provider.embedded_subagents, only or ()))
            files = provider.files
            for session_id in files if wanted is None else filter(files.__contains__, wanted):
                if session_id.isascii() or scrub(session_id) == session_id:
                    found[provider.name, session_id][provider] = provider.extent(session_id)
        backlog.problems += map(problem_with, provider.unreadable)
    backlog.problems += faults.messages.values()
    known = _known(db, {each.name for each in providers}, wanted)
    names = {provider: provider.indexing.names() for provider in providers}
    for (agent, session_id), extents in found.items():
        own = sorted(extents, key=lambda each: (each.is_fetched, extents[each].size), reverse=True)
        own = own[:1] if own[0].is_fetched else own  # A server's copy outranks the local ones.
        provider, extent = own[0], merge_extents([extents[each] for each in own])
        old = known.get((agent, session_id), _Known())
        checksum = checksums[provider].get(session_id) if provider in checksums else None
        is_same = is_untouched(old, extent) and old.place == os.fsencode(provider.place)
        is_due = old.needs_rereading or (renew and old.reading != READING)
        is_due = is_due or checksum not in (None, old.stamp)
        is_renamed = (names[provider].get(session_id) or old.given_name) != old.given_name
        if session_id in (only or ()) or is_due or is_renamed or not is_same:
            read = max(old.size, 0) if not is_due and (is_same or has_grown(old, extent)) else 0
            backlog.jobs.append(IndexJob(own, session_id, extent, extent.size - read, checksum))
    backlog.jobs.sort(key=lambda job: job.extent.written_at, reverse=True)
    whole = [each for each in providers if not (each.unreadable or each in faults.messages)]
    searched = {(each.name, os.fsencode(each.place)) for each in whole}
    backlog.gone = [
        name
        for name, old in known.items()
        if old.is_present and name not in found and (name[0], old.place) in searched
    ]
    return backlog


def merge_extents(extents: Sequence[SizeAndTime]) -> SizeAndTime:
    """The first copy's extent, but a change to any other copy changes it too."""
    main, *others = extents
    if not others or main.stamp is None:
        return main
    changed_at = sum(each.changed_at or 0 for each in extents)
    return main._replace(changed_at=changed_at, stamp=crc32(repr(others).encode(), main.stamp))


def is_untouched(old: Document | _Known, extent: SizeAndTime) -> bool:
    return (old.size, old.written_at) == extent[:2] and old.changed_at in (None, extent.changed_at)


def has_grown(old: Document | _Known, extent: SizeAndTime) -> bool:
    """Or it grew earlier, and the check for edits is still to be made."""
    is_unchecked = old.changed_at == UNCHECKED and (old.size, old.written_at) == extent[:2]
    return extent.size > old.size or is_unchecked


def problem_with(error: OSError) -> str:
    return f"{scrub(str(error.filename))} cannot be read ({error.strerror})"


def _known(db: Db, providers: set[str], only: Collection[str] | None) -> dict[Name, _Known]:
    documents = db.table(db.top, "sources")
    sql = f"SELECT {_COLUMNS} FROM {documents} WHERE NOT is_memory AND provider {_AMONG}"
    if only is None:
        rows = db.execute(sql, (json.dumps(list(providers)),))
    else:
        wanted = json.dumps([scrub(each) for each in only])
        rows = db.execute(f"{sql} AND name {_AMONG}", (json.dumps(list(providers)), wanted))
    return {(provider, name): _Known(*rest) for provider, name, *rest in rows}


@dataclass(slots=True)
class Hints:
    """What the watchers have reported since the last round."""

    everything: bool = False
    #: `sync` asks, so nothing may be put off.
    is_forced: bool = False
    #: None means that any of that provider's sessions may have changed.
    sessions: dict[Provider, set[str] | None] = field(default_factory=dict)
    #: The agents among whose files one came or went.
    moved: set[str] = field(default_factory=set)
    side_files: dict[Provider, set[str]] = field(default_factory=dict)

    def __bool__(self) -> bool:
        return self.everything or bool(self.sessions)

    def add(self, provider: Provider, ids: set[str] | None) -> None:
        known = self.sessions.get(provider, set())
        self.sessions[provider] = None if ids is None or known is None else known | ids

    def needs_rescan(self, provider: Provider) -> bool:
        return self.everything or self.sessions.get(provider, set()) is None

    def by_agent(
        self, providers: Sequence[Provider], tokens: dict[Provider, object]
    ) -> Iterator[tuple[str, list[Provider], set[str] | None]]:
        """Each agent's name, providers and changed sessions. A session may be in several roots."""
        groups = defaultdict(list)
        for provider in providers:
            groups[provider.name].append(provider)
        for name, own in groups.items():
            found = [self._changed(each, tokens) for each in own]
            if self.everything or None in found:
                yield name, own, None
            elif not self.sessions.keys().isdisjoint(own):
                yield name, own, {each for some in found for each in some or ()}

    def _changed(self, provider: Provider, tokens: dict[Provider, object]) -> set[str] | None:
        if not self.needs_rescan(provider):
            return self.sessions.get(provider, set())
        tokens[provider], changed = provider.changes_since(tokens.get(provider))
        return None if changed is None else set(changed)
