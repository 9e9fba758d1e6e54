"""Pipes, syncing, names, Finder's files and kqueue."""

import json
import os
import subprocess
from unicodedata import normalize

from harness import ClaudeActor, until
from harness.box import CCWATCH, PATIENCE
from watch.scenes import begin, blocked_wait, finish, only

APPLE_DOUBLE = b"\0\5\x16\7\0\2\0\0Mac OS X        " + bytes(64)


def test_a_follower_ends_with_its_reader(box, claude):
    cursor = box.arm(begin(claude).id, "--until=turn_end")
    finish(claude)
    argv = [CCWATCH, "wait", cursor, "--follow"]
    with subprocess.Popen(argv, env=box.env, stdout=subprocess.PIPE) as follower:
        try:
            assert json.loads(follower.stdout.readline())["status"] == "event"
            follower.stdout.close()
            follower.wait(PATIENCE)
        finally:
            follower.kill()


def test_a_bookmarks_files_are_flushed_from_the_drives_cache(box, claude, calls):
    box.json("bookmark", "save", claude.turn().id, "--json")
    synced = [each for each in calls() if each.startswith(f"F_FULLFSYNC {box.state}/library/")]
    assert any(each.endswith(claude.path.name) for each in synced)
    assert any(each.endswith(claude.path.parent.name) for each in synced)


def test_a_directory_is_the_same_in_another_case_and_form_and_through_a_link(box):
    (directory := box.home / "private" / normalize("NFD", "Café")).mkdir(parents=True)
    (box.home / "tmp").symlink_to("private")
    typed = box.home / "tmp" / normalize("NFC", "CAFÉ")
    cursor = box.arm(f"cwd:{typed}", "--expect", "--until=turn_end")
    claude = ClaudeActor(box, cwd=directory).turn("Here.")
    assert claude.id in box.run("list", "--project", typed, "--json").stdout
    assert only(box.json("wait", cursor, "--timeout=20"), "excerpt") == "Here."


def test_finders_files_are_neither_sessions_nor_saved(box, claude, codex):
    claude.turn(), codex.turn()
    (results := claude.path.with_suffix("") / "tool-results").mkdir(parents=True)
    (results / "long.txt").write_text("A long result.")
    for folder, _, names in list(os.walk(box.home)):
        for name in (".DS_Store", *(f"._{each}" for each in names)):
            with open(os.path.join(folder, name), "wb") as file:
                file.write(APPLE_DOUBLE)

    listed = box.json("list", "--json")["sessions"]
    assert {each["session_id"] for each in listed} == {claude.id, codex.id}
    box.json("bookmark", "save", claude.id, "--json")
    saved = {path.name for path in (box.state / "library").rglob("*")}
    assert "long.txt" in saved
    assert not saved & {".DS_Store", "._long.txt"}


def test_a_deep_state_folder_has_a_daemon(box):
    env = {"CCWATCH_HOME": str(box.home / ("deep" * 30))}
    pid = box.json("daemon", "start", "--json", env=env)["pid"]
    assert box.json("daemon", "status", "--json", env=env)["pid"] == pid


def test_kqueue_alone_wakes_a_wait(engine, codex, calls, monkeypatch):
    for poll in ("FAST", "SLOW"):
        monkeypatch.setattr(f"watchd.tail.notify.{poll}_POLL_SECONDS", 3600)
    waiter = blocked_wait(engine, engine.arm(begin(codex).id, until=["turn_end"]))
    until(lambda: f"EVFILT_PROC {codex.process.pid}" in calls(), "the process's watch")
    assert f"EVFILT_VNODE {codex.path}" in calls()
    finish(codex, "Noticed.")
    assert only(waiter.result(), "excerpt") == "Noticed."


def test_a_wait_wakes_once_the_watches_have_run_out(engine, codex, calls, monkeypatch):
    monkeypatch.setattr("watchd.system.macos.events._SHARE_OF_DESCRIPTORS", 1 << 62)
    monkeypatch.setattr("watchd.tail.notify.SLOW_POLL_SECONDS", 3600)
    waiter = blocked_wait(engine, engine.arm(begin(codex).id, until=["turn_end"]))
    finish(codex, "Polled.")
    assert only(waiter.result(), "excerpt") == "Polled."
    assert not any(each.startswith("EVFILT_VNODE") for each in calls())
