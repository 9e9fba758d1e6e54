"""A save, a restore or an export is killed at each of its steps on the disk in turn."""

import errno
import fcntl
import os
import shutil
from itertools import count
from pathlib import Path

import pytest
from bookmarks.shelves import add_subagent, files_in, install, main_session, said, start_killer
from harness.box import until

from watchd.errors import Unavailable


@pytest.fixture
def killed_at(box):
    return start_killer(box)


def saved(engine, claude):
    shown = engine.call("bookmark_show", session=claude.id)
    files = files_in(folder := Path(shown["saved_in"]))
    return shown["message_count"], {"/" / x.relative_to(folder): files[x] for x in files}


def test_a_killed_save_leaves_the_old_bookmark_or_the_new(box, engine, claude, killed_at):
    subagent = add_subagent(claude.turn())
    engine.call("bookmark_save", session=claude.id)
    old, outcomes = saved(engine, claude), set()
    shutil.copytree(box.state, before := box.home / "before")
    claude.turn()
    subagent.write_bytes(subagent.read_bytes() * 2)
    new = 4, files_in(claude.root)

    for step in count(1):
        shutil.rmtree(box.state)
        shutil.copytree(before, box.state)
        engine.restart()
        if not killed_at(step, "bookmark_save", session=claude.id):
            break
        state = saved(engine, claude)
        assert state in (old, new)
        outcomes.add(state == new)
        engine.call("bookmark_save", session=claude.id)
        assert saved(engine, claude) == new
        assert len(files_in(box.state / "library")) == 4  # With its label and manifest.
    assert outcomes == {False, True}


def lost(box, engine, recording, folder):
    """A session that is saved and then gone: its id, and the files that it had."""
    install(box, recording)
    session, whole = main_session(engine), files_in(box.home / folder)
    engine.call("bookmark_save", session=session)
    shutil.rmtree(box.home / folder)
    return session, whole


def seen_by_the_agent(folder):
    return {path: path.read_bytes() for path in folder.rglob("[!.]*") if path.is_file()}


@pytest.mark.parametrize(
    ("recording", "folder"),
    [
        ("claude/subagent", ".claude/projects"),
        ("codex/rewind-twice", ".codex/sessions"),
        ("codex/fork", ".codex/sessions"),
    ],
)
def test_a_killed_restore_leaves_no_session_or_the_whole_one(
    box, engine, killed_at, recording, folder
):
    (session, whole), folder = lost(box, engine, recording, folder), box.home / folder
    own = sorted(path for path in whole if session in path.name)
    outcomes = set()
    for step in count(1):
        if not killed_at(step, "bookmark_restore", session=session):
            break
        seen = seen_by_the_agent(folder)
        assert seen.items() <= whole.items()
        if seen != whole and seen.keys() & own:
            # Codex takes the newest rollout, and refuses it without the one that it continues.
            assert (own[-1] in seen, own[0] in seen) == (True, False)

        is_gone = engine.call("bookmark_show", session=session)["transcript_gone"]
        assert files_in(folder) == ({} if is_gone else whole)
        assert not (is_gone and seen)
        outcomes.add((len(seen), is_gone))
        shutil.rmtree(folder, ignore_errors=True)
    assert outcomes == {(0, True), *((files, False) for files in range(len(whole) + 1))}


def test_a_killed_export_leaves_no_copy_or_the_whole_one(box, engine, killed_at, other):
    session, _ = lost(box, engine, "codex/subagent", folder := box.home / ".codex/sessions")
    request = {"session": session, "directory": str(other), "new_id": True}
    request |= {"attempt": "once", "at": 1.8e9}
    copy = engine.call("bookmark_export", **request)["session_id"]
    whole, outcomes = files_in(folder), set()
    for step in count(1):
        shutil.rmtree(folder, ignore_errors=True)
        if not killed_at(step, "bookmark_export", **request):
            break
        seen = seen_by_the_agent(folder)
        assert seen == whole or not any(copy in path.name for path in seen)
        engine.restart()
        assert files_in(folder) in ([whole] if seen else [{}, whole])
        outcomes.add(len(seen))
    assert outcomes == {0, 1, 2}


@pytest.fixture
def half_restored(box, engine, killed_at):
    """Only the newest of a thread's three rollouts is back."""
    folder = box.home / ".codex/sessions"
    session, whole = lost(box, engine, "codex/rewind-twice", folder)
    assert killed_at(2, "bookmark_restore", counting=["link"], session=session)
    assert len(seen_by_the_agent(folder)) == 1
    return session, folder, whole


def test_a_frozen_holder_of_the_lock_stops_no_request(box, engine, half_restored):
    session, folder, whole = half_restored
    fcntl.flock(lock := os.open(box.state / "library", os.O_RDONLY), fcntl.LOCK_EX)
    engine.call("sync")
    assert said(engine, session)[-1] == "None yet."
    assert len(seen_by_the_agent(folder)) == 1
    os.close(lock)
    assert "We use port 8080." in said(engine, session)  # The index had only the last rollout.
    assert files_in(folder) == whole


def test_a_daemon_finishes_it_unasked(box, half_restored):
    _, folder, whole = half_restored
    box.start("daemon", "run")
    until(lambda: seen_by_the_agent(folder) == whole, "the other rollouts")


def test_a_session_that_was_removed_since_stays_away(engine, half_restored):
    session, folder, _ = half_restored
    shutil.rmtree(folder)
    assert engine.call("bookmark_show", session=session)["transcript_gone"]
    assert not folder.exists()


def test_a_restore_that_fails_takes_back_what_it_added(box, engine, monkeypatch):
    folder, link = box.home / ".codex/sessions", os.link
    session, _ = lost(box, engine, "codex/rewind-twice", folder)

    def link_until_full(draft, path):
        if seen_by_the_agent(folder):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        link(draft, path)

    with monkeypatch.context() as patch:
        patch.setattr(os, "link", link_until_full)
        with pytest.raises(Unavailable, match="No space left"):
            engine.call("bookmark_restore", session=session)
    assert engine.call("bookmark_show", session=session)["transcript_gone"]
    assert files_in(folder) == {}
