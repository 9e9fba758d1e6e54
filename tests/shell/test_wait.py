import json
import signal

import pytest
from harness.box import CCWATCH
from harness.conditions import NO_DAEMON


@pytest.fixture
def box(warm_box):
    return warm_box


def test_a_blocked_wait_wakes_with_the_answer(box, agent):
    agent.turn("An earlier answer.")
    cursor = box.run("wait", "arm", agent.id, "--until=turn_end").stdout.strip()
    waiter = box.start("wait", cursor)
    box.await_waits(1)
    agent.turn("All tests pass.")

    result = waiter.result()
    [event] = result["events"]
    assert (waiter.code(), result["status"]) == (0, "event")
    assert (event["kind"], event["outcome"]) == ("turn_end", "completed")
    assert (event["session_id"], event["provider"]) == (agent.id, agent.provider)
    assert event["excerpt"] == "All tests pass."
    assert box.json("wait", cursor, "--timeout", "0")["events"] == [event]
    assert box.json("wait", result["cursor"], "--timeout", "0", code=2)["status"] == "waiting"


def excerpts(result):
    return [event["excerpt"] for event in result["events"]]


def test_arm_prints_what_it_minted_and_then_the_cursor(box, codex):
    codex.turn()
    done = box.run("wait", "arm", codex.id, "--until=turn_end", "--mint-phrase", "--mint-channel")
    phrase, channel, cursor = done.stdout.splitlines()
    codex.prompt()
    codex.say(f"Here: {phrase}")
    box.json("signal", channel, "-", input="é\r\n".encode())

    message, sent = box.json("wait", cursor)["events"]
    assert (message["matched"], sent["body"]) == (["phrase"], "é\r\n")
    assert "--since prompt" in done.stderr


def test_on_keeps_what_it_minted_off_standard_output(box):
    waiter = box.start("wait", "on", "--mint-channel", "--signal")
    label, channel = waiter.process.stderr.readline().decode().split()
    receipt = box.json("signal", channel, "go", "--from", "the lead", "--key", "k")

    [event] = waiter.result()["events"]
    assert (label, waiter.code(), waiter.line()) == ("channel:", 0, None)
    assert receipt.pop("waiters", 0) in (0, 1)  # The wait may not have begun.
    assert receipt == {"signal_id": event["signal_id"], "channel": channel, "duplicate": False}
    assert event["from_session_id"] == "the lead"


def test_full_gives_the_whole_answer_in_utf8_whatever_the_locale(box, codex):
    answer = "é\x9b\x1b[2J\u2028" * 1000
    cursor = box.arm(codex.turn(answer).id, "--since", "start", "--until=turn_end")
    [cut] = box.json("wait", cursor)["events"]
    done = box.run("wait", "--full", cursor, env={"LANG": "C", "PYTHONIOENCODING": "ascii"})

    assert cut["truncated"]
    assert len(cut["excerpt"].encode()) <= 2048
    assert excerpts(json.loads(done.stdout)) == [answer]
    assert done.stdout.removesuffix("\n").isprintable()


def test_check_exits_4_for_an_outcome_other_than_completed(box, codex):
    cursor = box.arm(codex.turn().id, "--since", "start", "--until=turn_end")
    box.json("wait", cursor, "--check")
    codex.prompt()
    codex.fail()
    assert box.json("wait", cursor) == box.json("wait", cursor, "--check", code=4)


def test_check_exits_4_for_a_blocked_or_stalled_session(box, claude):
    claude.prompt()
    claude.call("rm -r build")
    claude.launch("busy")
    stalled = box.json("wait", "on", claude.id, "--stalled", "10ms", "--check", code=4)
    claude.announce("waiting", "permission prompt")
    blocked = box.json("wait", "on", claude.id, "--until", "blocked", "--check", code=4)
    assert [each["events"][0]["kind"] for each in (stalled, blocked)] == ["stalled", "blocked"]


def test_follow_prints_each_result_and_exits_2_on_timeout(box, codex):
    for number in range(60):
        codex.turn(str(number))
    turns = codex.id, "--until=turn_end", "--since=start"
    done = box.run("wait", "on", *turns, "--follow", "--timeout", "100ms")

    results = [json.loads(line) for line in done.stdout.splitlines()]
    assert (done.returncode, results[-1]["status"]) == (2, "waiting")
    assert [text for each in results for text in excerpts(each)] == list(map(str, range(60)))


def test_follow_with_check_stops_at_the_first_bad_event(box, codex):
    follower = box.start(
        "wait", box.arm(codex.turn().id, "--until=turn_end"), "--follow", "--check"
    )
    codex.turn("Fine.")
    assert excerpts(follower.result()) == ["Fine."]
    codex.prompt()
    codex.fail()
    assert (follower.result()["events"][0]["outcome"], follower.code()) == ("failed", 4)


def test_a_gap_exits_3_unless_followed_through(box, codex):
    cursor = box.arm(codex.turn().id, "--until=turn_end")
    stopping = box.start("wait", cursor, "--follow")
    going_on = box.start("wait", cursor, "--follow", "--through-gaps")
    codex.path.write_bytes(codex.path.read_bytes().splitlines(keepends=True)[0])

    assert (stopping.result()["gap_reason"], stopping.code()) == ("truncated", 3)
    assert going_on.result()["gap_reason"] == "truncated"
    assert box.json("wait", cursor, code=3)["gap_target"] == codex.id
    codex.turn("After the gap.")
    assert excerpts(going_on.result()) == ["After the gap."]


@pytest.mark.parametrize(("number", "code"), [(signal.SIGINT, 130), (signal.SIGTERM, 143)])
def test_a_signal_ends_a_wait_with_a_cursor_to_go_on_from(box, codex, number, code):
    waiter = box.start("wait", "on", codex.turn().id, "--until=turn_end")
    box.await_waits(1)
    waiter.process.send_signal(number)

    result = waiter.result()
    assert (waiter.code(), result["status"]) == (code, "waiting")
    codex.turn("Meanwhile.")
    assert excerpts(box.json("wait", result["cursor"])) == ["Meanwhile."]


def test_a_killed_wait_consumes_nothing_and_leaves_nothing_running(box, codex):
    cursor = box.arm(codex.turn().id, "--until=turn_end")
    waiter = box.start("wait", cursor)
    box.await_waits(1)
    waiter.process.kill()
    box.await_waits(0)
    codex.turn("Kept.")
    assert excerpts(box.json("wait", cursor)) == ["Kept."]


@pytest.mark.parametrize(
    ("arguments", "env", "code"),
    [("--follow | head -1", {}, 0), ("| head -1", NO_DAEMON, 0), ("--until exit | true", {}, 141)],
)
def test_a_wait_ends_quietly_when_its_reader_goes_away(box, codex, arguments, env, code):
    script = f'set -o pipefail; "{CCWATCH}" wait on {codex.turn().id} --since start {arguments}'
    done = box.run("-c", script, program=["bash"], env=env)
    assert done.returncode == code
    assert all(line.startswith("warning:") for line in done.stderr.splitlines())


def test_a_deleted_directory_has_no_effect(box, codex):
    script = f'mkdir gone; cd gone; rmdir ../gone; "{CCWATCH}" wait on "$0" --since start'
    assert excerpts(box.json("-c", script, codex.turn("Here.").id, program=["sh"])) == ["Here."]


def test_a_relative_path_is_the_caller_s_and_not_the_daemon_s(box, codex):
    name = codex.turn("Here.").path.name
    result = box.json(
        "wait", "on", name, "--since", "start", "--until=turn_end", cwd=codex.path.parent
    )
    assert excerpts(result) == ["Here."]
