"""A blocked wait wakes wherever the file lies, and whatever the kernel fails to report."""

import errno
import os

import pytest
from harness import ClaudeActor, CodexActor
from providers.reading import reader_of
from tail.files import drafted_turn
from watch.scenes import HOUR, age, begin, blocked_wait, only, quiet_state

INotify = pytest.importorskip("inotify_simple").INotify

MONTH = 31 * 24 * HOUR


def refusing(code):
    def refuse(*_, **__):
        raise OSError(code, os.strerror(code))

    return refuse


def losing(read):
    return lambda *args, **options: read(*args, **options)[:0]


FAULTS = {
    "no watch left": ("add_watch", refusing(errno.ENOSPC)),
    "no instance left": ("__init__", refusing(errno.EMFILE)),
    "no event": ("read", losing(INotify.read)),
}


@pytest.fixture(autouse=True)
def brisk_backstop(monkeypatch):
    monkeypatch.setattr("watchd.tail.notify.SLOW_POLL_SECONDS", 0.05)


@pytest.fixture(params=FAULTS.values(), ids=FAULTS)
def failing_kernel(request, monkeypatch):
    monkeypatch.setattr(INotify, *request.param)


def woken(waiting):
    return only(waiting.result(), "excerpt")


def sleeping(engine, session, **options):
    return blocked_wait(engine, engine.arm(session, until=["turn_end"], **options))


def link_out(folder, target):
    folder.parent.mkdir(parents=True, exist_ok=True)
    folder.symlink_to(target)


@pytest.mark.usefixtures("failing_kernel")
def test_a_writer_that_keeps_the_file_open_and_its_time_unchanged_wakes_a_wait(engine, codex):
    status = codex.turn().path.stat()
    with codex.path.open("ab", buffering=0) as transcript:
        waiting = sleeping(engine, codex.id)
        transcript.write(drafted_turn(codex, "Noticed."))
        os.utime(codex.path, ns=(status.st_atime_ns, status.st_mtime_ns))
        assert woken(waiting) == "Noticed."


@pytest.mark.usefixtures("failing_kernel")
def test_a_first_transcript_is_noticed_without_the_kernel(engine, agent):
    waiting = sleeping(engine, agent.id, expect=True)
    agent.turn("Noticed.")
    assert woken(waiting) == "Noticed."


def test_a_file_that_grows_has_not_stalled_whatever_its_time_says(engine, codex):
    age(begin(codex).path, HOUR)
    stalled = engine.look(engine.arm(codex.id, until=["stalled"]))
    assert only(stalled, "kind") == "stalled"

    status = codex.path.stat()
    codex.call("make")
    os.utime(codex.path, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert quiet_state(engine.look(stalled["cursor"])) == "running"


def test_a_live_thread_may_lie_in_an_old_folder(engine, box):
    CodexActor(box).turn()
    old = CodexActor(box, day="2024/02/29").turn()
    for path in (old.path, *old.path.parents[:3]):
        age(path, MONTH)
    waiting = sleeping(engine, old.id)
    old.turn("Still here.")
    assert woken(waiting) == "Still here."


@pytest.mark.parametrize("levels_up", [0, 1, 2], ids=["folder", "parent", "grandparent"])
def test_a_folder_may_be_a_link(engine, box, agent, levels_up):
    (target := box.home / "disk").mkdir()
    link_out(agent.path.parents[levels_up], target)
    waiting = sleeping(engine, agent.turn().id)
    agent.turn("Linked.")
    assert woken(waiting) == "Linked."


def test_a_links_folder_may_appear_later(engine, box, agent):
    link_out(agent.path.parent, target := box.home / "disk")
    waiting = sleeping(engine, agent.id, expect=True)
    target.mkdir()
    agent.turn("Mounted.")
    assert woken(waiting) == "Mounted."


def test_a_folder_with_two_names_and_a_loop_gives_each_event_once(engine, agent):
    folder = agent.turn().path.parent
    link_out(folder.with_name("77"), folder)
    link_out(folder.with_name("78"), folder.with_name("78"))
    link_out(folder.with_name("79"), folder.parent)
    cursor = engine.arm(agent.id, until=["turn_end"])
    agent.turn("Once.")
    assert [event["excerpt"] for event in engine.drain(cursor)[0]] == ["Once."]


def test_directories_that_share_a_project_folder_are_told_apart(box):
    dotted, dashed = (ClaudeActor(box, cwd=path).turn() for path in ("/a/b.c", "/a-b/c"))
    assert dotted.path.parent == dashed.path.parent
    for agent in (dotted, dashed):
        (reader := reader_of(agent.path)).seek_end()
        assert reader.details.cwd == agent.cwd
