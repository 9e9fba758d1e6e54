"""What a session itself waits for holds its work open, and can block it."""

from uuid import uuid4

import pytest
from harness import ClaudeActor, CodexActor, until
from harness.conditions import NO_DAEMON
from harness.sleeper import Sleeper
from watch.scenes import begin, finish, only, quiet_state, start_job

DONE = ("--until", "done")


def look(box, cursor, **options):
    return quiet_state(box.json("wait", cursor, "--timeout", "0", code=2, **options))


def sleep_on(box, *watch):
    """A worker that sets a wake and ends its turn, and a cursor for its work."""
    sleeper = Sleeper(box)
    cursor = box.arm(begin(sleeper.actor).id, *DONE)
    wake = sleeper.set(box.arm(*watch))
    finish(sleeper.actor, "Asleep.")
    return sleeper, wake, cursor


def wait_in_turn(box, agent, *watch):
    cursor = box.arm(*watch)
    agent.call("ccwatch wait")
    return box.start("wait", cursor, env=agent.env)


@pytest.mark.parametrize("env", [{}, NO_DAEMON], ids=["daemon", "no daemon"])
def test_a_worker_asleep_on_a_channel_is_blocked_and_then_done(box, env):
    sleeper, _, cursor = sleep_on(box, "--channel", "review")
    result = box.json("wait", cursor, env=env)
    assert only(result, "kind", "reason", "excerpt") == ("blocked", "signal", "review")
    assert look(box, result["cursor"], env=env) == "blocked"
    box.json("signal", "review", "Go on.")
    finish(begin(sleeper.actor, sleeper.receive()), "Merged.")
    assert only(box.json("wait", result["cursor"], env=env), "excerpt") == "Merged."
    assert only(box.json("wait", cursor, env=env), "excerpt") == "Merged."


def test_a_wake_on_a_session_holds_done_and_idle_until_it_is_cancelled(box, codex):
    sleeper, wake, cursor = sleep_on(box, begin(codex).id, *DONE)
    idle = box.arm(sleeper.actor.id, "--until", "idle")
    assert (look(box, cursor), look(box, idle)) == ("running", "running")
    waiters = box.start("wait", cursor), box.start("wait", idle, env=NO_DAEMON)
    box.await_waits(1)
    box.json("wake", "cancel", wake["wake_id"], "--json")
    assert [only(each.result(), "kind") for each in waiters] == ["done", "idle"]


def test_a_wake_that_never_arrives_is_no_success(box, codex):
    sleeper, _, cursor = sleep_on(box, begin(codex).id, *DONE)
    sleeper.inbox.close()
    finish(codex)
    result = box.json("wait", cursor, "--check", code=4)
    assert only(result, "kind", "outcome", "reason") == ("done", "interrupted", "wake_failed")


def test_work_that_loses_its_wake_to_clear_is_no_success_and_new_work_is_not_held(box):
    sleeper, _, cursor = sleep_on(box, "--channel", "review")
    sleeper.clear()
    assert len(box.json("wake", "list", "--json", env=sleeper.env)["wakes"]) == 1
    assert only(box.json("wait", cursor), "kind", "outcome") == ("done", "interrupted")

    later = box.arm(begin(sleeper.actor, "Something else.").id, *DONE)
    finish(sleeper.actor, "Did that.")
    assert only(box.json("wait", later), "kind", "excerpt") == ("done", "Did that.")

    box.json("signal", "review", "Go on.")
    finish(begin(sleeper.actor, sleeper.receive()), "Merged.")
    sleeper.assert_no_more()
    assert box.json("wait", cursor)["events"][0]["outcome"] == "interrupted"


def move_to_background(box, sleeper):
    moved = Sleeper(box, resumed=str(uuid4()), name="background")
    sleeper.actor.write({"type": "continued-in", "continuedInSessionId": moved.actor.id})
    sleeper.actor.leave()
    return moved


@pytest.mark.parametrize("has_wake_moved", [False, True])
def test_work_follows_its_wake_into_the_background(box, has_wake_moved):
    sleeper, _, cursor = sleep_on(box, "--channel", "review")
    moved = move_to_background(box, sleeper)
    if has_wake_moved:
        assert len(box.json("wake", "list", "--json", env=moved.env)["wakes"]) == 1
    result = box.json("wait", cursor)
    assert only(result, "kind", "reason", "session_id") == ("blocked", "signal", moved.actor.id)
    box.json("signal", "review", "Go on.")
    finish(begin(moved.actor, moved.receive(token=None)), "Merged.")
    for each in (result["cursor"], cursor):
        fields = only(box.json("wait", each), "outcome", "excerpt", "predecessor_id")
        assert fields == ("completed", "Merged.", sleeper.actor.id)


@pytest.mark.parametrize(("ending", "outcome"), [("cancel", "completed"), ("kill", "interrupted")])
def test_work_that_moved_while_asleep_ends_without_another_turn(box, codex, ending, outcome):
    sleeper, wake, cursor = sleep_on(box, begin(codex).id, *DONE)
    moved = move_to_background(box, sleeper)
    cursor = box.json("wait", cursor, "--timeout", "0", code=2)["cursor"]
    if ending == "cancel":
        box.json("wake", "cancel", wake["wake_id"], "--json")
    else:
        moved.actor.kill()
    assert only(box.json("wait", cursor), "kind", "outcome") == ("done", outcome)


def test_work_whose_wake_awaits_a_resume_is_interrupted_and_not_left_hanging(box):
    sleeper, _, cursor = sleep_on(box, "--channel", "review")
    sleeper.actor.leave()
    box.json("signal", "review", "Go on.")
    until(lambda: "reason" in box.json("wake", "list", "--json")["wakes"][0], "a due wake")
    assert only(box.json("wait", cursor), "outcome", "reason") == ("interrupted", "agent_gone")


def test_a_question_to_a_sleeper_does_not_end_its_work(box, codex):
    sleeper, _, cursor = sleep_on(box, begin(codex).id, *DONE)
    finish(begin(sleeper.actor, "Any news?"), "None yet.")
    assert look(box, cursor) == "running"


def test_a_background_wait_on_a_channel_blocks_too(box, claude):
    cursor = box.arm(begin(claude).id, *DONE)
    start_job(claude)
    box.start("wait", "on", "--channel", "review", env=claude.env)
    box.await_waits(1)
    claude.finish("Waiting.")
    claude.announce("shell")
    assert only(box.json("wait", cursor), "reason", "excerpt") == ("signal", "review")


def test_tail_tells_of_a_deadlock_and_not_of_a_channel(box, claude, codex):
    sleep_on(box, "--channel", "review")
    begin(claude), begin(codex)
    tail = box.start("tail", "--until", "blocked", "--json")
    wait_in_turn(box, claude, codex.id, "--until", "turn_end")
    wait_in_turn(box, codex, claude.id, "--until", "turn_end")
    events = tail.result(), tail.result()
    assert {(each["session_id"], each["reason"]) for each in events} == {
        (claude.id, "deadlock"),
        (codex.id, "deadlock"),
    }


def test_all_in_a_circle_and_its_lead_hear_of_the_deadlock(box):
    agents = [begin(kind(box)) for kind in (ClaudeActor, CodexActor, ClaudeActor)]
    ids = [each.id for each in agents]
    lead = box.start("wait", box.arm(ids[0], *DONE))
    box.await_waits(1)
    waiters = [wait_in_turn(box, x, ids[(n + 1) % 3], *DONE) for n, x in enumerate(agents)]
    circle = " waits for ".join([*ids, ids[0]])
    assert only(lead.result(), "kind", "reason", "excerpt") == ("blocked", "deadlock", circle)
    assert [only(each.result(), "reason") for each in waiters] == ["deadlock"] * 3


def test_a_wake_can_be_half_of_a_deadlock(box, codex):
    sleeper, _, _ = sleep_on(box, begin(codex).id, "--until", "turn_end")
    waiter = wait_in_turn(box, codex, sleeper.actor.id, *DONE)
    assert only(waiter.result(), "reason") == "deadlock"


@pytest.mark.parametrize("way_out", [("--channel", "stop"), ("--stalled", "1h")])
def test_a_circle_with_a_way_out_is_no_deadlock(box, claude, codex, way_out):
    cursor = box.arm(begin(claude).id, *DONE)
    wait_in_turn(box, claude, begin(codex).id, *DONE)
    wait_in_turn(box, codex, claude.id, *DONE, *way_out)
    box.await_waits(2)
    assert look(box, cursor) == "running"


def test_a_session_that_works_beside_its_wait_is_in_no_deadlock(box, claude, codex):
    cursor = box.arm(begin(claude).id, *DONE)
    start_job(begin(codex))
    box.start("wait", "on", claude.id, *DONE, env=codex.env)
    until(lambda: box.daemon_status().get("waits") == 1, "the wait in the background")
    codex.skew = 5
    codex.call("make test")
    wait_in_turn(box, claude, codex.id, *DONE)
    box.await_waits(2)
    assert look(box, cursor) == "running"
