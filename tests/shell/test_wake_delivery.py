"""Where and when a wake arrives: terminals, /clear, resumes, permission modes and restarts."""

import json
import signal
import socket
import sqlite3
import sys
from contextlib import closing

import psutil
import pytest
from campaign.installation import Installation
from harness import ClaudeActor, McpClient, until
from harness.engine import Engine
from harness.sleeper import Sleeper

from watchd.wakes import delivery


@pytest.fixture
def sleeper(box):
    return Sleeper(box)


def only_wake(box, **options):
    [wake] = box.json("wake", "list", "--json", **options)["wakes"]
    return wake


def await_due(box):
    until(lambda: "is resumed" in only_wake(box).get("reason", ""), "a due wake")


def headless_run(box, session_id, *arguments):
    run = box.start_program([sys.executable, "-c", "import time; time.sleep(99)", *arguments])
    inbox = {"messagingSocketPath": str(box.home / "headless.sock"), "entrypoint": "sdk-cli"}
    ClaudeActor(box, session_id).held_by(run.pid, "busy", **inbox)
    return {
        "CLAUDE_CODE_SESSION_ID": session_id,
        "CLAUDE_CODE_MESSAGING_SOCKET": inbox["messagingSocketPath"],
    }


def test_of_several_processes_with_one_session_the_one_that_asked_is_prompted(box, sleeper):
    second = Sleeper(box, sleeper.actor.id, "second")
    headless = headless_run(box, sleeper.actor.id, "-p")
    for number, asker in enumerate((sleeper, second)):
        asker.set(box.arm("--channel", f"news-{number}"), "--timeout", "0")
        asker.actor.turn(prompt=asker.receive())
    sleeper.assert_no_more()
    second.assert_no_more()
    refusal = box.error("wake", "set", box.arm("--channel", "news"), env=headless)["message"]
    assert "`claude -p` ends with its turn" in refusal


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [
        (["-p"], "max_wait_seconds up to 7200"),
        (["-p", "--input-format=stream-json"], "request_wake"),
    ],
)
def test_no_run_whose_background_commands_are_killed_is_advised_one(box, claude, arguments, advice):
    mcp = McpClient(box, env=headless_run(box, claude.turn().id, *arguments))
    told = mcp.call("wait_for_session", channel="news")["next"]
    assert advice in told and "background" not in told


def test_a_wake_follows_clear_and_then_belongs_to_the_new_session(box, sleeper):
    sleeper.set(box.arm("--channel", "news"))
    sleeper.clear()
    box.json("signal", "news", "Here.")
    sleeper.actor.turn(prompt=sleeper.receive())
    sleeper.assert_no_more()
    assert only_wake(box, env=sleeper.env)["status"] == "delivered"


def test_a_wake_follows_its_conversation_into_the_background(box, sleeper):
    sleeper.set(box.arm("--channel", "news"))
    moved = Sleeper(box, name="background")
    sleeper.actor.write({"type": "continued-in", "continuedInSessionId": moved.actor.id})
    sleeper.actor.leave()
    box.json("signal", "news", "Here.")
    moved.actor.turn(prompt=moved.receive(token=None))
    moved.assert_no_more()


@pytest.mark.parametrize("was_sent", [False, True], ids=["closed before", "closed unread"])
def test_a_wake_that_fell_due_in_a_closed_session_is_told_at_the_resume(box, sleeper, was_sent):
    sleeper.set(cursor := box.arm("--channel", "news"))
    if not was_sent:
        sleeper.actor.kill()
    box.json("signal", "news", "Here.")
    if was_sent:
        sleeper.receive()
        sleeper.actor.kill()
    await_due(box)
    headless_run(box, sleeper.actor.id, "-p")
    box.kill_daemon()

    resumed = Sleeper(box, sleeper.actor.id, "resumed")

    resumed.actor.turn(prompt=(text := resumed.receive(token=None)))
    assert cursor in text.split()
    resumed.assert_no_more()


def test_the_handle_of_a_due_wake_outlasts_30_days(box, sleeper):
    wanted, unused = (box.arm(*(f"--channel={x}-{n}" for n in range(30))) for x in "ab")
    sleeper.set(wanted)
    sleeper.actor.kill()
    box.json("signal", "a-0", "Here.")
    await_due(box)
    box.end_background()
    with closing(sqlite3.connect(box.state / "state.db")) as store, store:
        store.execute("UPDATE handles SET used_at = 0")

    box.run("daemon", "start")

    def status_of(cursor):
        return Engine(box).look(cursor)["status"]

    until(lambda: status_of(wanted) == "event", "the handle to be kept")
    assert status_of(unused) == "cursor_expired"


def test_a_session_that_bypasses_permissions_is_prompted_by_its_own_server(box, sleeper):
    sleeper.actor.write({"type": "permission-mode", "permissionMode": "bypassPermissions"})
    cursor = box.arm("--channel", "news")
    assert "bypasses permissions" in box.error("wake", "set", cursor, env=sleeper.env)["message"]

    mcp = McpClient(box, env=sleeper.env | {"CLAUDE_CODE_MESSAGING_TOKEN": "the server's"})
    sleeper.set(cursor, "--timeout", "0")
    assert cursor in sleeper.receive(token="the server's").split()

    [path] = box.state.glob("wake-*.sock")
    with socket.socket(socket.AF_UNIX) as other:
        other.connect(str(path))
        other.sendall(json.dumps([sleeper.actor.id, f"{cursor} and more", 0]).encode() + b"\n")
        assert other.recv(100) == b"this is no wake"
    (box.home / ".claude" / "settings.json").write_text('{"crossSessionInbound": "hold"}')
    assert "crossSessionInbound" in mcp.call("request_wake", cursor=cursor)["message"]
    mcp.server.process.stdin.close()
    until(lambda: not path.exists(), "the socket's removal")


def test_wakes_go_on_when_a_store_that_could_not_be_read_is_put_back(box, sleeper):
    sleeper.set(box.arm("--channel", "news"))
    box.await_clients(1)
    box.end_background()
    sound = (store := box.state / "state.db").read_bytes()
    store.write_bytes(b"junk" * 2000)
    box.run("daemon", "start")
    store.unlink()
    store.write_bytes(sound)
    box.json("signal", "news", "Here.")
    assert sleeper.receive()


def test_a_daemon_that_is_stopped_while_sending_notes_that_it_has_sent(box, codex):
    program, log, gate = box.home / "bin" / "codex", box.home / "queued", box.home / "gate"
    program.parent.mkdir()
    program.write_text(f"#!/bin/sh\necho q >> {log}\nuntil [ -e {gate} ]; do sleep 0.1; done\n")
    program.chmod(0o755)
    box.env["PATH"] += f":{program.parent}"
    box.json("wake", "set", box.arm("--channel", "x"), "--timeout=0", env=codex.launch().turn().env)
    until(log.exists, "the prompt")
    daemon = psutil.Process(box.daemon_status()["pid"])
    daemon.terminate()
    until(lambda: "SIGTERM" in (box.state / "daemon.log").read_text(), "the stop")
    gate.touch()
    until(lambda: only_wake(box)["status"] == "sent", "the note")
    assert log.read_text() == "q\n"


def test_a_suspended_agent_is_given_time_to_take_its_prompt(box, sleeper, engine, monkeypatch):
    looks, look = [], delivery.read_state
    monkeypatch.setattr(delivery, "UPTAKE_SECONDS", 0.0)
    monkeypatch.setattr(delivery, "read_state", lambda session: looks.append(1) or look(session))
    sleeper.set(box.arm("--channel", "news"), "--timeout", "0")
    until(lambda: only_wake(box)["status"] == "sent", "the prompt")
    box.await_clients(1)
    box.end_background()
    sleeper.actor.process.send_signal(signal.SIGSTOP)
    engine.local.portal.call(engine.local.service.wakes.delivery.resume)
    until(lambda: len(looks) > 2, "further looks")
    assert engine.call("wake_list")["wakes"][0]["status"] == "sent"


def test_a_cursor_lasts_as_long_as_its_wake(box, sleeper):
    copy = Installation(box.home / "copy")
    own = {"program": copy.program}
    channels = (f"--channel=a-long-channel-name-{number}" for number in range(12))
    cursor = box.arm(*channels, **own)
    box.json("wake", "set", cursor, "--timeout", "90d", env=sleeper.env, **own)
    copy.set_clock(80 * 86400)
    box.kill_daemon()
    assert box.json("wait", cursor, "--timeout", "0", code=2, **own)["status"] == "waiting"
    assert only_wake(box, **own)["status"] == "pending"
