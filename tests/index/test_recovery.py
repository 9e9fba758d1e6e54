import json

import pytest
from harness import ClaudeActor
from index.asking import compact, fits, refusal

FACT = "The staging port is 8143."


def said(past):
    return [message["text"] for message in past["messages"]]


def test_an_agent_gets_back_its_id_anchors_watches_and_past(box, engine, agent):
    agent.turn("Noted.", FACT)
    anchor = engine.call("anchor_new", env=agent.env)["anchor"]
    cursor = engine.arm(channels=["deploys"], env=agent.env)
    other = ClaudeActor(box).turn("The staging port is 9999.")
    engine.arm(channels=["others"], env=other.env)
    engine.call("anchor_new", env=other.env)
    compact(agent)
    agent.turn("The port is open.", "Afterwards.")

    past = engine.call("recover", env=agent.env)
    assert (past["session_id"], past["compacted"]) == (agent.id, True)
    assert [each["anchor"] for each in past["anchors"]] == [anchor]
    assert [each["cursor"] for each in past["watches"]] == [cursor]
    assert said(past) == [FACT, "Noted."]


def test_a_topic_is_found_before_any_of_several_compactions(engine, agent):
    agent.turn("Noted.", FACT)
    for _ in range(2):
        for number in range(20):
            agent.turn(f"Filler {number}.")
        compact(agent)
    agent.turn("The port is open.")
    past = engine.call("recover", topic="which ports?", session=agent.id)
    assert said(past) == [FACT, "Noted."]


def test_a_long_past_fits_and_keeps_the_task_and_the_latest(engine, claude):
    claude.turn(prompt="The task.")
    for _ in range(60):
        claude.turn("語" * 3000, "more " * 100)
    compact(claude.turn("The latest."))
    past = engine.call("recover", session=claude.id, bounded=True)
    assert fits(past)
    assert (said(past)[0], said(past)[-1]) == ("The task.", "The latest.")


def test_with_no_compaction_all_is_past_and_with_no_session_it_says_so(engine, claude):
    past = engine.call("recover", env=claude.turn().env)
    assert (past["compacted"], said(past)) == (False, ["Go.", "Done."])
    assert "Name a session" in refusal(engine, "recover")["message"]


def test_the_hook_tells_of_watches_and_anchors_and_starts_nothing(box, engine, claude):
    cursor = engine.arm(channels=["deploys"], env=claude.turn().env)
    anchor = engine.call("anchor_new", env=claude.env)["anchor"]

    done = box.run("hook", "compact", input=json.dumps({"session_id": claude.id}).encode())

    assert (done.returncode, done.stderr) == (0, "")
    for word in (claude.id, cursor, "deploys", anchor, "recover_context"):
        assert word in done.stdout
    assert box.background() == []
    assert not (box.state / "index").exists()


@pytest.mark.parametrize("given", [b"\xff not JSON", b'{"session_id": "a"}'])
def test_the_hook_never_fails(box, given):
    box.state.mkdir()
    (box.state / "state.db").write_text("not a database " * 100)
    done = box.run("hook", "compact", "--unknown", input=given)
    assert (done.returncode, done.stderr) == (0, "")
    assert "recover_context" in done.stdout
