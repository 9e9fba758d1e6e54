"""A worker that indexes its share of a large backlog."""

import gc
import os
import time
from functools import cache

from msgspec import Struct

from watchd.discovery.registry import ProviderRegistry
from watchd.index.budget import Budget
from watchd.index.ingest.backlog import IndexJob, Name, merge_extents
from watchd.index.ingest.batches import BatchIndexer, WriteTarget
from watchd.index.workers import Worker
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


class BulkWorker(Worker):
    """Indexes the jobs of one request."""

    def handle(self, request: BulkRequest) -> None:
        registry, as_of, jobs = ProviderRegistry(self.database.home), time.monotonic(), []

        @cache
        def listed(provider: Provider) -> Provider:
            provider.refresh_all(as_of)
            return provider

        for (agent, session_id), places, weight, checksum in request.jobs:
            own = [listed(registry.at_place(agent, os.fsdecode(x), session_id)) for x in places]
            extent = merge_extents([each.extent(session_id) for each in own])
            jobs.append(IndexJob(own, session_id, extent, weight, checksum))
        batches = BatchIndexer(WriteTarget(self.database), bulk=True)
        batches.run(jobs, Budget(), lambda *done: self.reply(BulkProgress(*done)))
        self.reply(BulkProgress(problems=list(batches.problems.items())))


if __name__ == "__main__":
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    worker = BulkWorker()
    worker.serve(BulkRequest, worker.handle)
