"""A process that works off its share of a large backlog, at low priority.

It is given one ``BulkRequest`` on standard input, and prints a ``BulkProgress`` a line.
"""

import gc
import os
import sys
import threading
import time
from pathlib import Path

import msgspec

from watchd.discovery.registry import ProviderRegistry
from watchd.errors import WatchError
from watchd.index.budget import Budget
from watchd.index.ingest.backlog import IndexJob, Name
from watchd.index.ingest.batches import BatchIndexer, WriteTarget
from watchd.index.storage.database import FAULTS, IndexDatabase, is_damage
from watchd.settings.paths import Home

COMMAND = (sys.executable, "-P", "-X", "utf8", "-m", "watchd.index.ingest.worker")
_NICENESS = 10
_OBJECTS_BETWEEN_COLLECTIONS = 100_000  # Decoding makes many, and hardly any cycles.


class BulkRequest(msgspec.Struct):
    home: bytes
    #: A provider's name and place, a session's id, and its weight.
    jobs: list[tuple[str, bytes, str, int]]


class BulkProgress(msgspec.Struct, omit_defaults=True):
    read: int = 0
    finished: list[Name] = []
    problems: list[tuple[Name, str]] = []
    failure: dict[str, str] | None = None
    is_damaged: bool = False


def main() -> None:
    os.nice(_NICENESS)
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    order = msgspec.json.decode(sys.stdin.buffer.readline(), type=BulkRequest)
    threading.Thread(target=_leave_with_parent, daemon=True).start()
    database = IndexDatabase(Home(Path(os.fsdecode(order.home))))
    ingest = BatchIndexer(WriteTarget.of(database), bulk=True)
    try:
        ingest.run(
            _jobs_in(order, database.home), Budget(), lambda *done: _tell(BulkProgress(*done))
        )
        _tell(BulkProgress(problems=list(ingest.problems.items())))
    except (*FAULTS, WatchError) as error:
        failure = database.translate_error(error).as_json()
        _tell(BulkProgress(failure=failure, is_damaged=is_damage(error)))
    os._exit(0)  # Everything is committed, and taking the objects apart is slow.


def _jobs_in(order: BulkRequest, home: Home) -> list[IndexJob]:
    registry, as_of = ProviderRegistry(home), time.monotonic()
    providers, jobs = {}, []
    for name, place, session_id, weight in order.jobs:
        if (name, place) not in providers:
            providers[name, place] = registry.at_place(name, os.fsdecode(place), session_id)
            providers[name, place].refresh_all(as_of)
        provider = providers[name, place]
        jobs.append(IndexJob(provider, session_id, provider.extent(session_id), weight))
    return jobs


def _tell(report: BulkProgress) -> None:
    sys.stdout.buffer.write(msgspec.json.encode(report) + b"\n")
    sys.stdout.buffer.flush()


def _leave_with_parent() -> None:
    os.read(sys.stdin.fileno(), 1)
    os._exit(1)


if __name__ == "__main__":
    main()
