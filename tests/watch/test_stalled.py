import pytest
from watch.scenes import HOUR, age, begin, finish, only, quiet_state, start_job


def subagent_writes(claude, *, ago):
    path = claude.path.with_suffix("") / "subagents" / "agent-a1234567.jsonl"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.touch()
    age(path, ago)


def test_stalled_fires_at_once_and_again_only_after_another_record(engine, agent):
    age(begin(agent).path, 16 * 60)
    first = engine.look(engine.arm(agent.id, until=["stalled"]))
    assert only(first, "kind") == "stalled"
    assert quiet_state(engine.look(first["cursor"])) == "running"

    agent.say("Still at it.")
    assert quiet_state(engine.look(first["cursor"])) == "running"
    age(agent.path, 16 * 60)
    assert only(engine.look(first["cursor"]), "event_id") != only(first, "event_id")


def test_a_wait_wakes_when_the_silence_has_lasted(engine, agent):
    assert only(engine.wait(engine.arm(begin(agent).id, stalled="300ms")), "kind") == "stalled"


def test_a_shorter_silence_is_no_stall(engine, agent):
    age(begin(agent).path, 14 * 60)
    assert quiet_state(engine.look(engine.arm(agent.id, until=["stalled"]))) == "running"


@pytest.mark.parametrize(("stop", "state"), [(finish, "idle"), (lambda a: a.kill(), "exited")])
def test_only_work_can_stall(engine, agent, stop, state):
    stop(begin(agent))
    age(agent.path, HOUR)
    assert quiet_state(engine.look(engine.arm(agent.id, until=["stalled"]))) == state


def test_background_work_can_stall(engine, codex):
    start_job(begin(codex))
    age(finish(codex).path, HOUR)
    assert only(engine.look(engine.arm(codex.id, until=["stalled"])), "kind") == "stalled"


def test_a_prompt_after_a_long_rest_is_no_stall(engine, claude):
    age(finish(begin(claude)).path, HOUR)
    cursor = engine.arm(claude.id, until=["stalled"])
    claude.announce("busy")
    assert quiet_state(engine.look(cursor)) == "running"


@pytest.mark.parametrize("since", ["now", "next"])
def test_a_subagent_keeps_its_parent_from_stalling_while_it_writes(engine, claude, since):
    age(begin(claude).path, 3 * HOUR)
    subagent_writes(claude, ago=0)
    cursor = engine.arm(claude.id, until=["stalled"], since=since)
    assert quiet_state(engine.look(cursor)) == "running"
    for ago in (2 * HOUR, HOUR):
        subagent_writes(claude, ago=ago)
        result = engine.look(cursor)
        assert only(result, "kind") == "stalled"
        cursor = result["cursor"]
