"""A process that works off its share of a large backlog, at low priority.

It is given one ``Order`` on standard input, and prints a ``Report`` a line.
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
from watchd.index.ingest.backlog import Job, Name
from watchd.index.ingest.batches import Ingest, Target
from watchd.index.storage.database import FAULTS, IndexDatabase, is_damage
from watchd.settings.paths import Home

COMMAND = (sys.executable, "-P", "-X", "utf8", "-m", "watchd.index.ingest.worker")
_NICENESS = 10
_OBJECTS_BETWEEN_COLLECTIONS = 100_000  # Decoding makes many, and hardly any cycles.


class Order(msgspec.Struct):
    home: bytes
    #: A provider's name and place, a session's id, and its weight.
    jobs: list[tuple[str, bytes, str, int]]


class Report(msgspec.Struct, omit_defaults=True):
    read: int = 0
    finished: list[Name] = []
    problems: list[tuple[Name, str]] = []
    failure: dict[str, str] | None = None
    is_damaged: bool = False


def main() -> None:
    os.nice(_NICENESS)
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    order = msgspec.json.decode(sys.stdin.buffer.readline(), type=Order)
    threading.Thread(target=_leave_with_parent, daemon=True).start()
    files = IndexDatabase(Home(Path(os.fsdecode(order.home))))
    ingest = Ingest(Target.of(files), bulk=True)
    try:
        ingest.run(_jobs_in(order, files.home), Budget(), lambda *done: _tell(Report(*done)))
        _tell(Report(problems=list(ingest.problems.items())))
    except (*FAULTS, WatchError) as error:
        failure = files.explained(error).as_json()
        _tell(Report(failure=failure, is_damaged=is_damage(error)))
    os._exit(0)  # Everything is committed, and taking the objects apart is slow.


def _jobs_in(order: Order, home: Home) -> list[Job]:
    roster, as_of = ProviderRegistry(home), time.monotonic()
    providers, jobs = {}, []
    for name, place, session_id, weight in order.jobs:
        if (name, place) not in providers:
            providers[name, place] = roster.at_place(name, os.fsdecode(place), session_id)
            providers[name, place].refresh_all(as_of)
        provider = providers[name, place]
        jobs.append(Job(provider, session_id, provider.extent(session_id), weight))
    return jobs


def _tell(report: Report) -> None:
    sys.stdout.buffer.write(msgspec.json.encode(report) + b"\n")
    sys.stdout.buffer.flush()


def _leave_with_parent() -> None:
    os.read(sys.stdin.fileno(), 1)
    os._exit(1)


if __name__ == "__main__":
    main()
