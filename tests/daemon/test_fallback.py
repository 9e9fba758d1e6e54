"""Guarantee 6. Permissions stand in for a sandbox, which refuses sockets and writes."""

import signal

from harness.conditions import NO_DAEMON, forbidden, obey_permissions

CONFINED = {"preexec_fn": obey_permissions}


def test_with_no_daemon_a_wait_wakes_and_none_is_started(box, engine, codex):
    codex.prompt()
    cursor = engine.arm(codex.id, until=["message"])
    codex.say("First.")
    follower = box.start("wait", cursor, "--follow", env=NO_DAEMON)
    assert follower.result()["events"][0]["excerpt"] == "First."
    codex.say("Second.")
    second = follower.result()
    follower.process.send_signal(signal.SIGINT)

    assert second["events"][0]["excerpt"] == "Second."
    assert (follower.result()["cursor"], follower.code()) == (second["cursor"], 130)
    assert follower.process.stderr.read() == b""
    assert box.background() == []


def test_where_nothing_can_be_written_the_long_form_of_a_cursor_serves(box, engine, claude):
    claude.prompt()
    channels = [f"--channel=channel-{number}" for number in range(30)]
    with forbidden([box.home]):
        cursor = box.arm(claude.id, *channels, "--until=turn_end", **CONFINED)
        claude.finish("Seen from the sandbox.")
        result = box.json("wait", cursor, **CONFINED)
    assert len(cursor) > 200
    assert result["events"][0]["excerpt"] == "Seen from the sandbox."
    assert not box.state.exists()

    engine.call("signal", channel="channel-7", body="into the first store")
    assert engine.look(result["cursor"])["events"][0]["body"] == "into the first store"


def test_a_sandbox_reads_signals_and_handles_and_sends_once_allowed(box, codex):
    codex.turn()
    cursor = box.arm(*(f"--channel=channel-{number}" for number in range(30)))
    box.json("signal", "channel-1", "from outside")
    signals = box.state / "signals"
    inside = CONFINED | {"env": codex.env}
    with forbidden([box.state, *(path for path in box.state.iterdir() if path != signals)]):
        with forbidden([signals, *signals.iterdir()]):
            first = box.json("wait", cursor, **inside)
            refusal = box.error("signal", "channel-2", "refused", **inside)
        box.json("signal", "channel-2", "from inside", **inside)

    assert first["events"][0]["body"] == "from outside"
    assert refusal["error"] == "read_only"
    for advice in ("send_session_signal", "writable_roots", str(signals)):
        assert advice in refusal["message"]
    [event] = box.json("wait", first["cursor"])["events"]
    assert (event["body"], event["from_session_id"]) == ("from inside", codex.id)


def test_a_daemon_is_never_started_from_a_sandbox(box):
    sandbox = {"CODEX_SANDBOX_NETWORK_DISABLED": "1"}
    assert box.arm("--channel", "a", env=sandbox).startswith("cw1_")
    assert "sandbox" in box.error("daemon", "start", env=sandbox)["message"]
    assert box.background() == []


def test_a_wait_outlives_the_daemon_even_if_no_other_can_start(box, engine):
    waiter = box.start("wait", engine.arm(channels=["a"]))
    box.await_waits(1)
    (box.state / "config.toml").write_text("half an edit")
    box.kill_daemon()
    engine.call("signal", channel="a", body="carried on")
    assert waiter.result()["events"][0]["body"] == "carried on"
