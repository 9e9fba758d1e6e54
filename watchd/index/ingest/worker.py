"""A worker that indexes its share of a large backlog."""

import gc
import os
import time

from msgspec import Struct

from watchd.discovery.registry import ProviderRegistry
from watchd.index.budget import Budget
from watchd.index.ingest.backlog import IndexJob, Name, merge_extents
from watchd.index.ingest.batches import BatchIndexer
from watchd.index.storage.database import WriteTarget
from watchd.index.subprocesses import Worker
from watchd.providers.base import Provider

_OBJECTS_BETWEEN_COLLECTIONS = 100_000  # Decoding makes many, and hardly any cycles.


class BulkRequest(Struct):
    """The jobs, each as its name, the places of its providers, its weight and its checksum."""

    jobs: list[tuple[Name, list[bytes], int, int | None]]


class BulkProgress(Struct):
    """What was committed since the last one. Only the last has ``problems``."""

    read: int = 0
    finished: list[Name] = []
    problems: list[tuple[Name, str]] | None = None


def _handle(worker: Worker, request: BulkRequest) -> None:
    registry, as_of, jobs = ProviderRegistry(worker.database.home), time.monotonic(), []
    listed: set[Provider] = set()
    for (agent, session_id), places, weight, checksum in request.jobs:
        own = [registry.at_place(agent, os.fsdecode(place), session_id) for place in places]
        for provider in set(own) - listed:
            provider.refresh_all(as_of)
        listed.update(own)
        extent = merge_extents([each.extent(session_id) for each in own])
        jobs.append(IndexJob(own, session_id, extent, weight, checksum))
    worker.database.checkpoints_in_background = True
    batches = BatchIndexer(WriteTarget(worker.database), bulk=True)
    batches.run(jobs, Budget(), lambda *done: worker.reply(BulkProgress(*done)))
    worker.reply(BulkProgress(problems=list(batches.problems.items())))


if __name__ == "__main__":
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    Worker().serve(BulkRequest, _handle)
