"""A large backlog, shared out among worker processes so that it never delays a wake."""

import os
import time
from collections.abc import Sequence
from contextlib import closing
from functools import partial

import anyio

from watchd.errors import Unavailable, WatchError
from watchd.index.ingest import worker
from watchd.index.ingest.backlog import IndexJob, Name
from watchd.index.ingest.worker import BulkProgress, BulkRequest
from watchd.index.storage.database import FAULTS
from watchd.index.subprocesses import LOW_PRIORITY, WorkerProcess
from watchd.settings.paths import Home

# They take turns to write, which is a third of the work.
_WORKERS = 2


class BulkIndexer:
    """Runs the workers for one backlog, and adds up their progress."""

    def __init__(self, home: Home, jobs: Sequence[IndexJob]) -> None:
        self.total = sum(job.weight for job in jobs)
        self.read = 0
        self.sessions = len(jobs)
        self.pending = {job.name for job in jobs}
        self.problems: dict[Name, str] = {}
        self.error: Exception | None = None
        self.over = anyio.Event()
        self.scope = anyio.CancelScope()
        self._home, self._jobs = home, jobs
        self._began_at = time.monotonic()

    @property
    def age(self) -> float:
        return time.monotonic() - self._began_at

    def weight_of(self, name: Name) -> int:
        """How many bytes that session's job had at the start; 0 once it is finished."""
        return sum(job.weight for job in self._jobs if job.name == name and name in self.pending)

    async def run(self) -> None:
        with self.scope:
            async with anyio.create_task_group() as tasks:
                for share in _shares(self._jobs):
                    tasks.start_soon(self._run_worker, share)

    async def _run_worker(self, jobs: list[IndexJob]) -> None:
        in_thread = partial(anyio.to_thread.run_sync, abandon_on_cancel=True)
        work = [
            (j.name, [os.fsencode(x.place) for x in j.providers], j.weight, j.checksum)
            for j in jobs
        ]
        try:
            process = WorkerProcess(worker.__name__, self._home, BulkProgress, LOW_PRIORITY)
            with closing(process):
                await in_thread(process.send, BulkRequest(work))
                while progress := await in_thread(process.receive):
                    self.read += progress.read
                    self.pending.difference_update(progress.finished)
                    if progress.problems is not None:
                        self.problems.update(progress.problems)
                        return
        except (*FAULTS, WatchError) as error:
            self.error = error
            self.scope.cancel()
        else:
            self.error = self.error or Unavailable(
                "An indexing process died. Run `ccwatch sync` to go on from where it stopped."
            )


def _shares(jobs: Sequence[IndexJob]) -> list[list[IndexJob]]:
    """The jobs in shares of about equal weight, each with its newest sessions first."""
    count = min(_WORKERS, os.cpu_count() or 1, len(jobs))
    shares: list[list[IndexJob]] = [[] for _ in range(count)]
    loads = [0] * count
    for job in sorted(jobs, key=lambda job: -job.weight):
        lightest = loads.index(min(loads))
        shares[lightest].append(job)
        loads[lightest] += job.weight
    return [sorted(share, key=lambda job: -job.extent.written_at) for share in shares]
