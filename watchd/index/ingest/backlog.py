"""What the index lacks: sessions that are new, have changed, or have gone."""

import json
import os
import time
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from watchd.discovery.isolation import ProviderErrors
from watchd.index.storage.schema import Db
from watchd.providers.base import Provider
from watchd.providers.kit.decoding import READING
from watchd.providers.reading import SizeAndTime
from watchd.tail.records import scrub

#: A provider's name and a session's id.
Name = tuple[str, str]

_AMONG = "IN (SELECT value FROM json_each(?))"


class IndexJob(NamedTuple):
    provider: Provider
    session_id: str
    extent: SizeAndTime
    #: About how many bytes there are to read.
    weight: int

    @property
    def name(self) -> Name:
        return self.provider.name, self.session_id


class _Known(NamedTuple):
    place: bytes = b""
    size: int = -1
    written_at: float = 0.0
    is_present: bool = False
    needs_rereading: bool = False
    given_name: str | None = None
    reading: int = READING
    changed_at: float | None = None


_COLUMNS = ", ".join(("provider", "name", *_Known._fields))


@dataclass(slots=True)
class Backlog:
    #: The most recently written first.
    jobs: list[IndexJob] = field(default_factory=list)
    gone: list[Name] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)

    def extend(self, other: "Backlog") -> None:
        self.jobs = sorted(self.jobs + other.jobs, key=lambda job: -job.extent.written_at)
        self.gone += other.gone


def find_backlog(
    db: Db,
    providers: Sequence[Provider],
    only: Collection[str] | None = None,
    *,
    relist: bool = True,
    renew: bool = True,
) -> Backlog:
    """Of every session, or of some that are said to have changed, whatever their size says.

    ``relist`` costs a look at every folder, which is needless if no file came or went.
    ``renew`` includes those that are unchanged, but were read by older decoders.
    """
    backlog, faults, wanted = Backlog(), ProviderErrors(), None if only is None else set(only)
    found: dict[Name, tuple[Provider, SizeAndTime]] = {}
    for provider in providers:
        with faults.of(provider):
            if relist:
                provider.refresh_all(time.monotonic())
            if wanted is not None:
                wanted.update(*map(provider.embedded_subagents, only or ()))
            files = provider.files
            for session_id in files if wanted is None else filter(files.__contains__, wanted):
                name, extent = (provider.name, session_id), provider.extent(session_id)
                # Of two folders with the same session, one has an older copy.
                is_best = name not in found or _rank(provider, extent) > _rank(*found[name])
                if is_best and (session_id.isascii() or scrub(session_id) == session_id):
                    found[name] = provider, extent
        backlog.problems += map(problem_with, provider.unreadable)
    backlog.problems += faults.messages.values()
    known = _known(db, {each.name for each in providers}, wanted)
    names = {provider: provider.names() for provider in providers}
    for name, (provider, extent) in found.items():
        old = known.get(name, _Known())
        same = (old.size, old.written_at) == extent[:2] and old.place == os.fsencode(provider.place)
        same = same and old.changed_at in (None, extent.changed_at)
        is_due = old.needs_rereading or (renew and old.reading != READING)
        renamed = (names[provider].get(name[1]) or old.given_name) != old.given_name
        if name[1] in (only or ()) or is_due or renamed or not same:
            read = max(old.size, 0) if not is_due and (same or extent.size > old.size) else 0
            backlog.jobs.append(IndexJob(provider, name[1], extent, extent.size - read))
    backlog.jobs.sort(key=lambda job: job.extent.written_at, reverse=True)
    whole = [each for each in providers if not (each.unreadable or each in faults.messages)]
    searched = {(each.name, os.fsencode(each.place)) for each in whole}
    backlog.gone = [
        name
        for name, old in known.items()
        if old.is_present and name not in found and (name[0], old.place) in searched
    ]
    return backlog


def _rank(provider: Provider, extent: SizeAndTime) -> tuple[bool, int]:
    return provider.is_fetched, extent.size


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
