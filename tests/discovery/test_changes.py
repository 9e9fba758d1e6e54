"""The watcher of a provider's sessions, with the kernel's queue and as on a Mac."""

import errno
import math
from contextlib import asynccontextmanager

import anyio
import pytest
from harness.conditions import linux_only

from watchd.discovery.changes import ChangeWatcher
from watchd.providers.claude.provider import Claude
from watchd.system import events
from watchd.tail.notify import Notifier


@pytest.fixture(params=["queue", "trees"])
def source(request, monkeypatch):
    if request.param == "trees":
        monkeypatch.setattr(events, "REPORTS_CONTENTS", False)


@pytest.fixture
def transcript(tmp_path):
    path = tmp_path / "projects" / "-project" / "one.jsonl"
    path.parent.mkdir(parents=True)
    path.write_text("")
    return path


@asynccontextmanager
async def watching(root, **options):
    """Gives the watcher and its hints, once the first has come."""
    send, hints = anyio.create_memory_object_stream(math.inf)
    with send, hints, anyio.fail_after(30):  # The slow rescan comes later than that.
        async with anyio.create_task_group() as tasks:
            watcher = ChangeWatcher(Claude(str(root)), Notifier(tasks), send.send_nowait, **options)
            tasks.start_soon(watcher.run)
            assert await hints.receive() is None
            yield watcher, hints
            tasks.cancel_scope.cancel()


@pytest.mark.usefixtures("source")
async def test_a_write_names_its_session(tmp_path, transcript):
    async with watching(tmp_path) as (_, hints):
        transcript.write_text("{}\n")
        assert await hints.receive() == {"one"}


@pytest.mark.usefixtures("source")
async def test_a_top_folder_that_comes_later_is_watched(tmp_path):
    async with watching(tmp_path) as (_, hints):
        (project := tmp_path / "projects" / "-project").mkdir(parents=True)
        assert await hints.receive() is None
        (project / "two.jsonl").write_text("{}\n")
        while (hint := await hints.receive()) is None:
            (project / "two.jsonl").write_text("{}\n")
        assert hint == {"two"}


@linux_only
async def test_a_flush_tells_all_that_has_happened_and_no_more(tmp_path, transcript):
    async with watching(tmp_path) as (watcher, hints):
        watcher.flush()
        assert hints.statistics().current_buffer_used == 0
        transcript.write_text("{}\n")
        watcher.flush()
        assert hints.receive_nowait() == {"one"}


@linux_only
@pytest.mark.parametrize("call", ["__init__", "watch"])
async def test_with_no_watches_an_eager_watcher_rescans(tmp_path, transcript, monkeypatch, call):
    def refuse(*_):
        raise OSError(errno.ENOSPC, "None left")

    monkeypatch.setattr(f"watchd.system.linux.events.EventQueue.{call}", refuse)
    monkeypatch.setattr("watchd.discovery.changes._UNWATCHED_RESCAN_SECONDS", 0.01)
    async with watching(tmp_path, eager=True) as (_, hints):
        assert await hints.receive() is None
