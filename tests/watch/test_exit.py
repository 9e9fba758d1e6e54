"""Who holds a session, and what must not be taken for proof that nobody does."""

import fcntl
import os
import signal

import pytest
from watch.scenes import another, begin, blocked_wait, finish, hide, only, quiet_state

EVERYTHING = ["turn_end", "idle", "blocked", "exit"]


def test_exit_fires_at_once_and_again_only_for_another_process(engine, agent):
    finish(begin(agent)).leave()
    first = engine.look(engine.arm(agent.id, until=["exit"]))
    assert only(first, "kind", "successor_id") == ("exit", None)
    assert quiet_state(engine.look(first["cursor"])) == "exited"

    begin(agent)
    assert quiet_state(engine.look(first["cursor"])) == "running"
    agent.kill()
    assert only(engine.wait(first["cursor"]), "event_id") != only(first, "event_id")


def test_a_kill_wakes_a_blocked_wait_although_nobody_reaps_the_process(engine, agent):
    waiter = blocked_wait(engine, engine.arm(begin(agent).id, until=["exit"]))
    os.kill(agent.process.pid, signal.SIGKILL)
    assert only(waiter.result(), "kind") == "exit"


@pytest.mark.parametrize("seen_before", [True, False])
def test_clear_names_the_successor_if_the_holder_was_seen(engine, claude, seen_before):
    finish(begin(claude))
    cursor = engine.arm(claude.id, until=["exit"])
    if not seen_before:
        engine.restart()
    successor = another(claude).id
    claude.write({"type": "cost-state"})
    now = claude.path.stat().st_mtime * 1000
    claude.announce("idle", sessionId=successor, sessionSince=now, startedAt=now - 1000)
    assert only(engine.wait(cursor), "kind", "successor_id") == (
        "exit",
        successor if seen_before else None,
    )


def test_an_unrelated_new_session_is_no_successor(engine, claude):
    finish(begin(claude)).leave()
    stranger = another(claude).launch()
    stranger.announce("idle", sessionSince=stranger.entry["startedAt"])
    assert only(engine.wait(engine.arm(claude.id, until=["exit"])), "successor_id") is None


def test_a_reused_pid_does_not_keep_a_dead_session_alive(engine, claude):
    begin(claude).announce("busy", procStart="1", startedAt=claude.entry["startedAt"] - 60_000)
    assert only(engine.wait(engine.arm(claude.id, until=["exit"])), "kind") == "exit"


@pytest.mark.parametrize("pid_is_reused", [True, False])
def test_a_stale_entry_says_nothing_of_a_resumed_session(engine, claude, pid_is_reused):
    finish(begin(claude))
    resumed = begin(another(claude, session_id=claude.id))
    claude.announce("idle", procStart="1")
    if not pid_is_reused:
        claude.kill()
    assert quiet_state(engine.look(engine.arm(resumed.id, until=EVERYTHING))) == "running"


def test_a_stale_entry_from_a_container_does_not_hide_a_later_exit(engine, claude, monkeypatch):
    hide(finish(begin(claude)), monkeypatch)
    claude.announce("idle", startedAt=claude.entry["startedAt"] - 60_000)
    resumed = begin(another(claude, session_id=claude.id))
    cursor = engine.arm(resumed.id, until=["exit"])
    resumed.leave()
    assert only(engine.look(cursor), "kind") == "exit"


def test_a_half_written_entry_is_no_exit(engine, claude):
    cursor = engine.arm(begin(claude).id, until=EVERYTHING)
    claude.entry_path.write_text('{"pid": ')
    assert quiet_state(engine.look(cursor)) == "unknown"


def test_a_hidden_process_is_neither_gone_nor_idle(engine, agent, monkeypatch):
    hide(begin(agent), monkeypatch)
    armed = engine.armed(agent.id, until=EVERYTHING)
    (warning,) = armed["warnings"]
    assert "hides its process" in warning
    assert "`blocked` and `exit` may not fire" in warning
    assert quiet_state(engine.look(armed["cursor"])) == "unknown"

    finish(agent)
    events, _ = engine.drain(armed["cursor"])
    assert [event["kind"] for event in events] == ["turn_end", "idle"]


def test_a_hidden_claude_that_says_it_is_busy_is_not_idle(engine, claude, monkeypatch):
    begin(claude).finish()
    hide(claude, monkeypatch)
    assert quiet_state(engine.look(engine.arm(claude.id, until=["idle", "exit"]))) == "unknown"


def test_with_no_registry_and_no_locks_nothing_is_known(engine, agent):
    agent.prompt()
    armed = engine.armed(agent.id, until=EVERYTHING)
    assert "nothing says which process has it" in armed["warnings"][0]
    assert quiet_state(engine.look(armed["cursor"])) == "unknown"


def test_a_lock_is_never_taken(engine, codex, monkeypatch):
    begin(codex).kill()
    locked, flock = [], fcntl.flock

    def noting(file, operation):
        locked.append(os.stat(file if isinstance(file, int) else file.fileno()).st_ino)
        flock(file, operation)

    monkeypatch.setattr(fcntl, "flock", noting)
    assert only(engine.wait(engine.arm(codex.id, until=["exit"])), "kind") == "exit"
    assert codex.lock_path.stat().st_ino not in locked
