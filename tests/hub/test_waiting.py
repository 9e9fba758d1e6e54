"""Waits on another machine's sessions, and on channels that all see."""

import json

import pytest
from harness import ClaudeActor, CodexActor
from harness.box import until
from harness.mcp import McpClient

from watchd.errors import IdempotencyConflict, NotFound, UnsupportedCondition


def without_whereabouts(events):
    return [{k: v for k, v in each.items() if k not in ("host", "project_key")} for each in events]


@pytest.fixture(params=[ClaudeActor, CodexActor])
def worker(request, build):
    return request.param(build).launch().turn("Before.")


@pytest.fixture
def claude(build):
    return ClaudeActor(build).launch().turn("Before.")


def test_events_are_those_of_the_sessions_own_machine(laptop, build, worker):
    until_ = ["message", "turn_end"]
    armed = laptop.armed(build.named(worker), until=until_)
    at_home = build.cursor(worker.id, until=until_)
    [view] = armed["targets"]
    assert (view["host"], view["state"]) == ("build", "idle")
    assert view["last_turn"]["excerpt"] == "Before."
    worker.prompt()
    worker.say("Working.")
    worker.finish("All tests pass.")
    worker.prompt()
    worker.fail()
    worker.turn("Again.")
    expected, _ = build.collect(at_home, 6)
    events, cursor = laptop.collect(armed["cursor"], 6)
    assert without_whereabouts(events) == expected
    assert {each["host"] for each in events} == {"build"}
    assert laptop.look(cursor)["status"] == "waiting"
    assert len(cursor) <= 200


def test_a_cursor_replays_on_any_machine_and_without_a_daemon(laptop, build, cloud, claude):
    cursor = laptop.cursor(build.named(claude), until=["turn_end"])
    claude.turn("Once.")
    first = laptop.wait(cursor)
    assert cloud.look(cursor) == first
    alone = {"CCWATCH_NO_DAEMON": "1"}
    assert cloud.json("wait", cursor, "--timeout", "30", env=alone) == first


def test_a_session_is_named_by_id_prefix_or_with_its_own_host(laptop, build, claude):
    build.sync()
    for name in (claude.id, claude.id[:8], f"{claude.id[:8]}@build"):
        [view] = laptop.armed(name, until=["turn_end"])["targets"]
        assert (view["session_id"], view["host"]) == (claude.id, "build")
    assert "host" not in build.armed(build.named(claude), until=["turn_end"])["targets"][0]
    with pytest.raises(NotFound, match=r"no machine 'biuld'.*build, cloud, laptop"):
        laptop.armed(f"{claude.id}@biuld", until=["turn_end"])
    with pytest.raises(NotFound, match="--expect"):
        laptop.armed(f"{claude.id}@cloud", until=["turn_end"])
    with pytest.raises(NotFound, match="hub has none either"):
        laptop.armed("0123456789", until=["turn_end"])


def test_what_was_written_before_arming_never_fires(laptop, build):
    for _ in range(5):
        worker = ClaudeActor(build).turn("Old.")
        cursor = laptop.cursor(build.named(worker), until=["turn_end"])
        worker.turn("New.")
        assert [each["excerpt"] for each in laptop.wait(cursor)["events"]] == ["New."]


def test_since_reaches_back(laptop, build):
    worker = CodexActor(build).launch().turn("Before.")
    name = build.named(worker)
    worker.turn("Second.")

    def answers(since):
        result = laptop.look(laptop.cursor(name, since=since, until=["turn_end"]))
        return [each["excerpt"] for each in result["events"]]

    assert "already ended" in laptop.armed(name, until=["turn_end"])["warnings"][0]
    assert (answers("prompt"), answers("start")) == (["Second."], ["Before.", "Second."])
    worker.prompt()
    assert answers("prompt") == []


def test_a_phrase_is_found_in_the_whole_message(laptop, build, claude):
    cursor = laptop.cursor(build.named(claude), phrase="READY-7")
    claude.prompt("Say READY-7.")
    for _ in range(60):
        claude.say("ready-7 is something else")
    claude.say(long := "padding " * 2000 + "READY-7 and more")
    [event] = laptop.wait(cursor)["events"]
    assert event["matched"] == ["phrase"] and event["truncated"] and "READY-7" in event["excerpt"]
    assert laptop.wait(cursor, full=True)["events"][0]["excerpt"] == long


def test_states_fire_at_once_and_then_only_for_a_new_cause(laptop, build, claude):
    name, states = build.named(claude), ["idle", "blocked", "exit"]
    idle = laptop.look(laptop.cursor(name, until=states))
    assert [(x["kind"], x["excerpt"]) for x in idle["events"]] == [("idle", "Before.")]
    assert laptop.look(idle["cursor"])["status"] == "waiting"
    assert laptop.look(laptop.cursor(name, until=states, since="next"))["status"] == "waiting"
    claude.announce("busy")
    claude.prompt()
    cursor = idle["cursor"]
    for command in ("rm -rf build", "git push"):
        call = claude.call(command)
        claude.announce("waiting", "permission prompt")
        [event], cursor = laptop.collect(cursor, 1)
        assert (event["kind"], event["excerpt"]) == ("blocked", command)
        claude.announce("busy")
        claude.result(call, "done")
    claude.kill()
    events, _ = laptop.collect(cursor, 2)
    assert [(x["kind"], x.get("outcome")) for x in events] == [
        ("idle", "interrupted"),
        ("exit", None),
    ]


def test_a_killed_workers_turn_ends_once(laptop, build, worker):
    cursor, at_home = (
        laptop.cursor(build.named(worker), until=["turn_end"]),
        build.cursor(worker.id, until=["turn_end"]),
    )
    worker.prompt()
    worker.call("sleep 1000")
    worker.kill()
    [event], cursor = laptop.collect(cursor, 1)
    assert (event["outcome"], event["inferred"]) == ("interrupted", True)
    assert event["event_id"] == build.wait(at_home)["events"][0]["event_id"]
    worker.launch().turn("Back.")
    assert [each["excerpt"] for each in laptop.wait(cursor)["events"]] == ["Back."]


def test_a_stall_fires_for_each_silence_with_its_id_at_home(laptop, build, claude):
    claude.announce("busy")
    claude.prompt()
    request = {"until": ["stalled"], "stalled": "1s"}
    cursor, ids = laptop.cursor(build.named(claude), **request), []
    for _ in range(2):
        [event], cursor = laptop.collect(cursor, 1)
        [at_home] = build.wait(build.cursor(claude.id, **request))["events"]
        [late] = laptop.wait(laptop.cursor(build.named(claude), **request))["events"]
        assert without_whereabouts([late]) == [at_home]
        assert at_home.pop("already")  # Those watches were armed during the silence.
        assert without_whereabouts([event]) == [at_home]
        assert laptop.look(cursor)["status"] == "waiting"
        ids.append(event["event_id"])
        claude.call("make")
    assert ids[0] != ids[1]
    patient = laptop.cursor(build.named(claude), until=["stalled"], stalled="1h")
    assert laptop.look(patient)["status"] == "waiting"


def test_all_mixes_machines_and_channels(laptop, build, cloud, shared):
    here, there = ClaudeActor(laptop).turn(), CodexActor(build).turn()
    far = ClaudeActor(cloud).turn()
    names = [build.named(there), here.id, cloud.named(far)]
    cursor = laptop.cursor(*names, channels=[shared, "own"], all=True, until=["turn_end"])
    there.turn("From build.")
    here.turn("From here.")
    laptop.send("own", "local")
    pending = [cloud.named(far), shared]
    until(lambda: laptop.look(cursor)["pending"] == pending, "three of five")
    far.turn("From the cloud.")
    cloud.send(shared, "everyone")
    said = [each.get("excerpt") or each["body"] for each in laptop.wait(cursor)["events"]]
    assert said == ["From build.", "From here.", "From the cloud.", "everyone", "local"]


def test_an_expected_session_is_read_from_its_start(laptop, build):
    worker = ClaudeActor(build)
    armed = laptop.armed(build.named(worker), expect=True, until=["turn_end"])
    assert armed["targets"][0]["state"] == "expected"
    assert "ID@HOST" in laptop.armed(worker.id, expect=True, until=["turn_end"])["warnings"][0]
    worker.turn("First words.")
    assert laptop.wait(armed["cursor"])["events"][0]["excerpt"] == "First words."
    assert laptop.armed(worker.id, expect=True, until=["turn_end"])["targets"][0]["host"] == "build"


@pytest.mark.parametrize("reason", ["truncated", "deleted", "corrupt"])
def test_a_gap_at_home_is_a_gap_everywhere(laptop, build, claude, reason):
    cursor = laptop.cursor(build.named(claude), until=["turn_end"])
    first = claude.path.read_bytes()
    claude.turn("Last before.")
    _, cursor = laptop.collect(cursor, 1)
    if reason == "corrupt":
        claude.append(b"{not json}\n")
    else:
        claude.path.write_bytes(first) if reason == "truncated" else claude.path.unlink()
    gap = laptop.wait(cursor)
    assert (gap["status"], gap["gap_reason"]) == ("gap", reason)
    assert gap["gap_target"] == build.named(claude)
    claude.turn("After.")
    assert laptop.wait(gap["cursor"])["events"][0]["excerpt"] == "After."


def test_what_a_format_cannot_tell_is_refused_elsewhere_too(laptop, build):
    (build.state / "config.toml").write_text(
        '[agents.mine]\nformat = "generic"\nsessions = ["~/mine/*.jsonl"]\n'
    )
    (build.home / "mine").mkdir()
    (build.home / "mine/chat.jsonl").write_text(json.dumps({"role": "user", "text": "Hi"}) + "\n")
    [own] = build.call("list", provider="mine")["sessions"]
    with pytest.raises(UnsupportedCondition, match="`exit` cannot be told"):
        laptop.armed(f"{own['session_id']}@build", until=["exit"])


def test_a_shared_channel_keeps_the_promises_of_a_local_one(laptop, build, cloud, shared):
    cursor = laptop.arm("--channel", shared)
    sent = build.json("signal", shared, "déjà ☃ '; DROP TABLE events; --", "--key", "k")
    again = cloud.send(shared, "déjà ☃ '; DROP TABLE events; --", "k")
    assert again == sent | {"duplicate": True}
    with pytest.raises(IdempotencyConflict):
        cloud.send(shared, "another", "k")
    for _ in range(2):
        cloud.call("signal", channel=shared, body="once", attempt="the same send")
    events = laptop.json("wait", cursor, "--timeout", "30")["events"]
    assert [(each["body"], each["host"]) for each in events] == [
        ("déjà ☃ '; DROP TABLE events; --", "build"),
        ("once", "cloud"),
    ]
    assert events[0]["signal_id"] == sent["signal_id"]
    assert cloud.look(cloud.cursor(channels=[shared], since="start"))["events"] == events


def test_long_results_come_in_pages(laptop, build, shared):
    cursor = laptop.cursor(channels=[shared])
    bodies = [f"{n} " + "x" * (15_000 if n % 40 == 0 else 1) for n in range(130)]
    for body in bodies:
        build.send(shared, body)
    assert [each["body"] for each in laptop.collect(cursor, 130)[0]] == bodies


def test_an_agent_waits_and_signals_over_mcp(laptop, build, claude, shared):
    lead = McpClient(laptop)
    named = {"session_id": build.named(claude), "channel": shared, "until": ["turn_end"]}
    cursor = lead.call("wait_for_session", **named)["cursor"]
    lead.call("send_session_signal", channel=shared, body="go")
    result = lead.call("wait_for_session", cursor=cursor, **named)
    assert result["events"][0]["body"] == "go"
    claude.turn("Gone.")
    result = lead.call("wait_for_session", cursor=result["cursor"], session_id=claude.id)
    assert result["events"][0]["excerpt"] == "Gone."
    other = lead.call("wait_for_session", cursor=cursor, session_id=f"{claude.id}@cloud")
    assert other["error"] == "cursor_mismatch"
