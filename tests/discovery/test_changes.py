"""The watcher of a provider's sessions, with the kernel's queue and as on a Mac."""

import errno
import json
import math
import os
import shutil
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import anyio
import pytest
from harness import CodexActor
from harness.conditions import linux_only

from watchd.discovery.changes import ChangeWatcher
from watchd.discovery.rescans import Rescans
from watchd.providers.claude.provider import Claude
from watchd.providers.codex.provider import Codex
from watchd.providers.gemini.provider import Gemini
from watchd.system import events
from watchd.system.interface import OVERFLOW, FileEvent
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
async def watching(root, kind=Claude, **options):
    """Gives the watcher and its hints, once the first has come."""
    send, hints = anyio.create_memory_object_stream(math.inf)
    with send, hints, anyio.fail_after(30):  # The slow rescan comes later than that.
        async with anyio.create_task_group() as tasks:
            watcher = ChangeWatcher(kind(str(root)), Notifier(tasks), send.send_nowait, **options)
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


async def hinted(watcher, hints):
    """All that has happened until now. None stands for every session."""
    watcher.flush()
    await watcher.settle()
    found = [hints.receive_nowait() for _ in range(hints.statistics().current_buffer_used)]
    return None if None in found else set().union(*found)


@linux_only
async def test_a_new_folder_names_only_the_sessions_in_it(tmp_path, transcript):
    async with watching(tmp_path) as (watcher, hints):
        (subagent := transcript.with_suffix("") / "subagents/agent-a.jsonl").parent.mkdir(
            parents=True
        )
        subagent.write_text("{}\n")
        subagent.parent.chmod(0o700)
        assert await hinted(watcher, hints) == {"agent-a"}
        subagent.write_text("{}\n{}\n")
        assert await hinted(watcher, hints) == {"agent-a"}


@linux_only
async def test_a_folder_that_is_deleted_and_restored(tmp_path, transcript):
    shutil.copytree(transcript.parent, tmp_path / "copy")
    async with watching(tmp_path) as (watcher, hints):
        shutil.rmtree(transcript.parent)
        assert await hinted(watcher, hints) == {"one"}
        (tmp_path / "copy").rename(transcript.parent)
        assert await hinted(watcher, hints) == {"one"}
        transcript.write_text("{}\n")
        assert await hinted(watcher, hints) == {"one"}


@linux_only
@pytest.mark.parametrize("levels_up", [0, 1, 2])
async def test_a_folder_that_is_swapped_is_watched_anew(tmp_path, levels_up):
    (transcript := tmp_path / "root/projects/-project/one.jsonl").parent.mkdir(parents=True)
    transcript.touch()
    async with watching(tmp_path / "root") as (watcher, hints):
        transcript.parents[levels_up].rename(tmp_path / "away")
        shutil.copytree(tmp_path / "away", transcript.parents[levels_up])
        assert await hinted(watcher, hints) is None
        await hinted(watcher, hints)
        transcript.write_text("{}\n")
        assert await hinted(watcher, hints) == {"one"}


@linux_only
async def test_an_overflow_names_every_session(tmp_path, transcript, monkeypatch):
    async with watching(tmp_path) as (watcher, hints):
        queue = type(watcher._watches._queue)
        read, overflow = queue.read, FileEvent(OVERFLOW, "", is_write=False, is_folder=False)
        with monkeypatch.context() as patch:
            patch.setattr(queue, "read", lambda self: [overflow] if read(self) else [])
            (new := tmp_path / "projects/-new/two.jsonl").parent.mkdir()
            new.touch()
            assert await hinted(watcher, hints) is None
        new.write_text("{}\n")
        assert await hinted(watcher, hints) == {"two"}


@linux_only
async def test_a_file_that_tells_its_session_inside_names_only_that(tmp_path):
    (chats := tmp_path / "tmp/project/chats").mkdir(parents=True)
    async with watching(tmp_path, Gemini) as (watcher, hints):
        (path := chats / "session-2026-01-01T00-00-aaaa.jsonl").touch()
        assert await hinted(watcher, hints) == set()
        path.write_text(json.dumps({"sessionId": "aaaa", "projectHash": "b"}) + "\n")
        assert await hinted(watcher, hints) == {"aaaa"}


@linux_only
async def test_a_long_history_is_rescanned_less_often(box, monkeypatch):
    monkeypatch.setattr("watchd.system.events.reports_all", lambda _: True)
    monkeypatch.setattr("watchd.discovery.changes.RESCAN_SECONDS", 0.01)
    monkeypatch.setattr("watchd.discovery.rescans.SESSIONS_PER_RESCAN", 1)
    agents = [CodexActor(box).turn() for _ in range(4)]
    async with watching(agents[0].root, Codex) as (_, hints):
        assert [await hints.receive() for _ in range(4)] == [set(), set(), set(), None]


def test_what_raises_no_event_is_found_between_rescans(box, monkeypatch):
    monkeypatch.setattr("watchd.discovery.rescans.SESSIONS_PER_RESCAN", 0)
    _, linked, renamed = (CodexActor(box).turn() for _ in range(3))
    linked.path.symlink_to(linked.path.rename(box.home / "elsewhere"))
    (provider := Codex(str(linked.root))).refresh(math.inf)
    (rescans := Rescans(provider)).begin()
    linked.turn()
    name = {"id": renamed.id, "thread_name": "new"}
    (renamed.root / "session_index.jsonl").write_text(json.dumps(name) + "\n")
    assert [rescans.next(), rescans.next()] == [{linked.id, renamed.id}, set()]


def inotify_use():
    """This process's instances, and their watches."""
    watches = []
    for link in Path("/proc/self/fd").iterdir():
        with suppress(OSError):
            if "inotify" in os.readlink(link):
                watches.append(Path("/proc/self/fdinfo", link.name).read_text().count("wd:"))
    return len(watches), sum(watches)


@linux_only
async def test_all_roots_share_two_instances_and_deleted_ones_keep_no_watch(box, monkeypatch):
    monkeypatch.setattr("watchd.discovery.changes.RESCAN_SECONDS", 0.05)
    roots = [CodexActor(box, root=box.home / f"job{n}").turn().root for n in range(10)]
    send, hints = anyio.create_memory_object_stream(math.inf)
    instances, watches = inotify_use()
    with send, hints, anyio.fail_after(30):
        async with anyio.create_task_group() as tasks:
            notifier, unheard = Notifier(tasks), set(roots)
            for root in roots:
                watcher = ChangeWatcher(
                    Codex(str(root)), notifier, lambda _, x=root: send.send_nowait(x)
                )
                tasks.start_soon(watcher.run)
            while unheard:
                unheard.discard(await hints.receive())
            assert inotify_use()[0] == instances + 2
            assert inotify_use()[1] > watches
            for root in roots:
                shutil.rmtree(root)
            while inotify_use()[1] > watches:  # noqa: ASYNC110
                await anyio.sleep(0.02)
            tasks.cancel_scope.cancel()
