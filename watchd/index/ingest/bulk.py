"""A large backlog, shared out among worker processes so that it never delays a wake."""

import os
import subprocess
import time
from collections.abc import Sequence
from contextlib import suppress

import anyio
import msgspec

from watchd.errors import Unavailable, WatchError
from watchd.index.ingest import worker
from watchd.index.ingest.backlog import IndexJob, Name
from watchd.index.ingest.worker import BulkProgress, BulkRequest
from watchd.settings.paths import Home

# They take turns to write, which is half of the work, so a third would mostly wait.
_WORKERS = 2


class BulkIndexer:
    def __init__(self, home: Home, jobs: Sequence[IndexJob]) -> None:
        self.total = sum(job.weight for job in jobs)
        self.read = 0
        self.sessions = len(jobs)
        self.pending = {job.name for job in jobs}
        self.problems: dict[Name, str] = {}
        self.failure: WatchError | None = None
        self.is_damaged = False
        self.over = anyio.Event()
        self.scope = anyio.CancelScope()
        self._home = home
        self._jobs = jobs
        self._began_at = time.monotonic()

    @property
    def age(self) -> float:
        return time.monotonic() - self._began_at

    async def run(self) -> None:
        with self.scope:
            async with anyio.create_task_group() as tasks:
                for share in _shares(self._jobs):
                    tasks.start_soon(self._employ, share)

    async def _employ(self, jobs: list[IndexJob]) -> None:
        listed = [
            (j.provider.name, os.fsencode(j.provider.place), j.session_id, j.weight) for j in jobs
        ]
        order = msgspec.json.encode(BulkRequest(os.fsencode(self._home.path), listed)) + b"\n"
        try:
            process = await anyio.to_thread.run_sync(_start, order)
        except OSError as error:
            self.failure = Unavailable(f"Cannot start an indexer: {error.strerror}. Try again.")
            return
        with process:
            try:
                await self._listen(process)
            finally:
                process.kill()
        if self.pending.intersection(job.name for job in jobs) and not self.failure:
            self.failure = Unavailable(
                "An indexing process died. Run `ccwatch sync` to go on from where it stopped."
            )

    async def _listen(self, process: "subprocess.Popen[bytes]") -> None:
        assert process.stdout is not None
        unfinished = b""
        while True:
            await anyio.wait_readable(process.stdout.fileno())
            if not (data := process.stdout.read(1 << 16)):
                return
            *lines, unfinished = (unfinished + data).split(b"\n")
            for line in lines:
                self._note(msgspec.json.decode(line, type=BulkProgress))

    def _note(self, report: BulkProgress) -> None:
        self.read += report.read
        self.pending.difference_update(report.finished)
        self.problems.update(report.problems)
        if report.failure:
            self.failure, self.is_damaged = WatchError.from_json(report.failure), report.is_damaged
            self.scope.cancel()


def _start(order: bytes) -> "subprocess.Popen[bytes]":
    """Not through asyncio, whose pipes are sockets, on which a sandbox forbids sending."""
    process = subprocess.Popen(
        worker.COMMAND,
        bufsize=0,
        cwd="/",
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=None if os.environ.get("CCWATCH_DEBUG") else subprocess.DEVNULL,
        process_group=0,
    )
    assert process.stdin is not None
    with suppress(BrokenPipeError):
        process.stdin.write(order)
    return process


def _shares(jobs: Sequence[IndexJob]) -> list[list[IndexJob]]:
    count = min(_WORKERS, os.cpu_count() or 1, len(jobs))
    shares: list[list[IndexJob]] = [[] for _ in range(count)]
    loads = [0] * count
    for job in sorted(jobs, key=lambda job: -job.weight):
        lightest = loads.index(min(loads))
        shares[lightest].append(job)
        loads[lightest] += job.weight
    return [sorted(share, key=lambda job: -job.extent.written_at) for share in shares]
