"""Each fault lasts as long as its block. They strike only within the world's namespaces."""

import errno
import os
import resource
import shutil
import time
from contextlib import closing, contextmanager, suppress
from functools import partial
from pathlib import Path

import psutil
from harness import ClaudeActor, until
from harness.box import is_running

from campaign.history import Failed
from campaign.world import PATIENCE
from watchd.client.connection import SILENCE_SECONDS
from watchd.index.ingest.indexer import BULK_BYTES

_CLOCK_JUMPS = (5, 90, 3600, 3 * 86400)  # Under the 7 days after which signals are pruned.


@contextmanager
def kill_workers(world, random):
    with _indexing(world) as workers:
        _for_each(workers, psutil.Process.kill)
        yield


@contextmanager
def freeze_workers(world, random):
    with _indexing(world) as workers, _frozen(workers):
        yield


@contextmanager
def upgrade(world, random):
    world.installation.upgrade(new_protocol=random.random() < 0.3)
    version = world.run("daemon", "start", "--json")["version"]
    assert version == world.installation.version, "The old daemon stayed"
    yield


@contextmanager
def put_clock_forward(world, random):
    yield from _clock_moved(world, random.choice(_CLOCK_JUMPS))


@contextmanager
def put_clock_back(world, random):
    yield from _clock_moved(world, -random.choice(_CLOCK_JUMPS))


@contextmanager
def tear_line(world, random):
    if whole := [writer for writer in world.writers if not writer.is_torn]:
        random.choice(whole).tear_line()
    yield


@contextmanager
def use_up_watches(world, random):
    """The limit is the user namespace's own. Watches that exist stay, so the files move too."""
    limit = Path("/proc/sys/user/max_inotify_watches")
    before = limit.read_text()
    limit.write_text("0")
    with move_files(world, random):
        yield
    limit.write_text(before)


@contextmanager
def move_files(world, random):
    for writer in world.writers:
        writer.move()
    yield


@contextmanager
def fill_disk(world, random):
    ballast, seen = world.box.state / "ballast", len(world.history)
    with ballast.open("wb", buffering=0) as file:

        def is_felt():
            _fill(file)  # Again and again, as ccwatch frees a little.
            return any(isinstance(each, Failed) for each in world.history[seen:])

        until(is_felt, "a send that the full disk refuses", PATIENCE)
    yield
    ballast.unlink()


@contextmanager
def kill_daemon(world, random):
    _for_each(daemons := _daemons(world), psutil.Process.kill)
    until(lambda: not any(map(is_running, daemons)), "the daemon's death")
    yield


@contextmanager
def kill_waiters(world, random):
    for waiter in world.waiters:
        waiter.kill()
    yield


@contextmanager
def use_up_descriptors(world, random):
    """With one to spare, some steps work and others fail, which can mislead more than none."""
    daemons = _daemons(world)
    _for_each(daemons, partial(_leave_descriptors, spare=random.randrange(3)))
    yield
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)[1:] * 2
    _for_each(daemons, lambda daemon: daemon.rlimit(resource.RLIMIT_NOFILE, limits))


@contextmanager
def freeze_daemon(world, random):
    with _frozen(_daemons(world)):
        yield


@contextmanager
def hang_daemon(world, random):
    """For so long that its clients give it up."""
    with freeze_daemon(world, random):
        time.sleep(SILENCE_SECONDS + 7)
        yield


#: Faults that come together strike in this order, so that one does not keep the next from landing.
FAULTS = (
    kill_workers,
    freeze_workers,
    upgrade,
    put_clock_forward,
    put_clock_back,
    tear_line,
    use_up_watches,
    move_files,
    fill_disk,
    kill_daemon,
    kill_waiters,
    use_up_descriptors,
    freeze_daemon,
    hang_daemon,
)
#: While one of these lasts, a waiter may have to wait for it to end.
HALTING = {use_up_descriptors, freeze_daemon, hang_daemon}


def _daemons(world):
    """None may be able to start, on a full disk."""
    if not world.daemons():
        with closing(world.start("daemon", "start")) as command:
            command.process.wait(PATIENCE)
    return world.daemons()


def _leave_descriptors(process, spare):
    """The limit is on a descriptor's number, and there may be holes below it."""
    used = set(map(int, os.listdir(f"/proc/{process.pid}/fd")))
    limit = sorted(set(range(len(used) + spare + 1)) - used)[spare]
    process.rlimit(resource.RLIMIT_NOFILE, (limit, process.rlimit(resource.RLIMIT_NOFILE)[1]))


def _for_each(processes, act):
    for process in processes:
        with suppress(psutil.NoSuchProcess, FileNotFoundError):
            act(process)


@contextmanager
def _frozen(processes):
    _for_each(processes, psutil.Process.suspend)
    yield
    _for_each(processes, psutil.Process.resume)


@contextmanager
def _indexing(world):
    """Gives the index so much to read that it starts workers."""
    project = world.box.home / "large"
    agent = ClaudeActor(world.box, cwd=project)
    with agent.draft() as draft:
        agent.prompt()
        for _ in range(16):
            agent.record("progress", data="x" * (BULK_BYTES // 15))
    agent.append(bytes(draft))
    with closing(world.start("sync")) as sync:
        until(lambda: world.workers() or not sync.running, "a worker", PATIENCE)
        yield world.workers()
    shutil.rmtree(agent.path.parent, ignore_errors=True)


def _clock_moved(world, seconds):
    installation = world.installation
    installation.set_clock(installation.clock_offset + seconds)
    yield
    installation.set_clock(installation.clock_offset - seconds)


def _fill(file):
    try:
        while True:
            file.write(bytes(1 << 20))
    except OSError as error:
        if error.errno != errno.ENOSPC:
            raise
