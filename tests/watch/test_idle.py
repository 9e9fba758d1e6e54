import pytest
from watch.scenes import another, begin, finish, only, quiet_state, start_job


def test_idle_fires_at_once_and_again_only_for_another_turn(engine, agent):
    finish(begin(agent), "First.")
    first = engine.look(engine.arm(agent.id, until=["idle"]))
    assert only(first, "kind", "outcome", "excerpt") == ("idle", "completed", "First.")
    assert quiet_state(engine.look(first["cursor"])) == "idle"

    begin(agent)
    assert quiet_state(engine.look(first["cursor"])) == "running"
    finish(agent, "Second.")
    second = engine.wait(first["cursor"])
    assert only(second, "excerpt") == "Second."
    assert only(second, "event_id") != only(first, "event_id")


def test_idle_replays_with_the_same_id_after_a_restart(engine, agent):
    cursor = engine.arm(finish(begin(agent)).id, until=["idle"])
    events = engine.wait(cursor)["events"]
    engine.restart()
    assert events
    assert engine.wait(cursor)["events"] == events


def test_idle_carries_a_failure(engine, agent):
    cursor = engine.arm(begin(agent).id, until=["idle"])
    agent.fail()
    agent.leave()
    outcome, failure = only(engine.wait(cursor), "outcome", "failure")
    assert (outcome, failure["kind"]) == ("failed", "server")


def test_a_killed_agent_is_idle_and_interrupted(engine, agent):
    cursor = engine.arm(begin(agent).id, until=["idle"])
    agent.kill()
    result = engine.wait(cursor)
    assert only(result, "outcome", "inferred", "reason") == ("interrupted", True, "agent_gone")
    assert result["targets"][0]["state"] == "exited"


def test_a_session_that_has_had_no_turn_has_not_finished(engine, codex):
    codex.launch().describe()
    assert quiet_state(engine.look(engine.arm(codex.id, until=["idle"]))) == "idle"


def test_claude_is_not_idle_until_the_turn_that_its_job_starts_has_ended(engine, claude):
    cursor = engine.arm(begin(claude).id, until=["turn_end", "idle"])
    start_job(claude, "b1")
    claude.finish("Started.")
    claude.announce("shell")
    ended = engine.look(cursor)
    assert only(ended, "kind", "background_work") == ("turn_end", True)
    assert quiet_state(engine.look(ended["cursor"])) == "running"

    begin(claude, "<task-notification><task-id>b1</task-id><status>completed</status>")
    assert quiet_state(engine.look(ended["cursor"])) == "running"
    finish(claude, "Built.")
    events = engine.look(ended["cursor"])["events"]
    assert [(e["kind"], e["excerpt"]) for e in events] == [
        ("turn_end", "Built."),
        ("idle", "Built."),
    ]


def test_codex_is_not_idle_until_its_job_is_over(engine, codex):
    start_job(begin(codex), "4711")
    finish(codex, "Started.")
    cursor = engine.arm(codex.id, until=["idle"])
    assert quiet_state(engine.look(cursor)) == "running"
    item = {"type": "CommandExecution", "process_id": "4711", "status": "completed"}
    codex.event("item_completed", item=item)
    assert only(engine.wait(cursor), "excerpt") == "Started."


def test_a_job_dies_with_its_agent(engine, codex):
    start_job(begin(codex))
    cursor = engine.arm(finish(codex).id, until=["idle"])
    codex.kill()
    assert only(engine.wait(cursor), "kind", "outcome") == ("idle", "completed")


def test_claude_is_not_idle_while_it_says_that_it_is_busy(engine, claude):
    begin(claude).finish()
    assert quiet_state(engine.look(engine.arm(claude.id, until=["idle"]))) == "running"


@pytest.mark.parametrize("until", ["idle", "turn_end"])
def test_an_idle_terminal_says_nothing_of_a_second_process_on_its_session(engine, claude, until):
    finish(begin(claude))
    cursor = engine.arm(claude.id, until=[until], since="next")
    headless = begin(another(claude, session_id=claude.id, headless=True))
    claude.announce("idle")
    assert quiet_state(engine.look(cursor)) == "running"
    headless.finish("From the second.")
    headless.leave()
    assert only(engine.wait(cursor), "outcome", "excerpt") == ("completed", "From the second.")


def test_a_prompt_that_has_left_the_queue_is_still_to_be_done(engine, claude):
    claude.prompt()
    for operation in ("enqueue", "dequeue"):
        claude.write({"type": "queue-operation", "operation": operation, "sessionId": claude.id})
    claude.finish("First.")
    cursor = engine.arm(claude.id, until=["idle"])
    assert engine.look(cursor)["status"] == "waiting"
    claude.turn("Second.")
    assert engine.wait(cursor)["events"][0]["excerpt"] == "Second."
