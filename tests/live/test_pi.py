"""What is particular to the real pi, with the extension that `install` gives it."""

import pytest
from live.steps import PATIENCE, at_work
from rig import Pi, RigError, until


@pytest.fixture
def pi(world, box):
    try:
        agent = Pi(world)
    except RigError as error:
        pytest.skip(str(error))
    agent.configure()
    box.json("install", "pi", "--json")
    return agent


def states(box):
    return {row["session_id"]: row["state"] for row in box.json("ps", "--json")["sessions"]}


def test_done_covers_a_queued_message_and_follows_the_terminal_through_reload_and_new(
    world, box, pi
):
    terminal, first = at_work(pi, "Begin. [[gate one]] [[say First.]]", headless=False)
    waiter = box.start("wait", box.arm(first, "--until", "done"))
    terminal.send(queued := "Go on. [[gate two]] [[say Second.]]", submit="M-Enter")
    terminal.see("Follow-up")
    world.model.gate("one").set()
    world.requested(queued)
    assert states(box) == {first: "running"}
    world.model.gate("two").set()
    done = waiter.result(PATIENCE)
    assert [(x["kind"], x["excerpt"]) for x in done["events"]] == [("done", "Second.")]

    waiter = box.start("wait", done["cursor"])
    terminal.send("/reload")
    terminal.see("Reloaded")
    terminal.send("/new")
    (second,) = until(lambda: states(box).keys() - {first}, "the new session")
    terminal.send("Again. [[say Third.]]")
    [event] = waiter.result(PATIENCE)["events"]
    assert (event["session_id"], event["predecessor_id"]) == (second, first)
    assert (event["outcome"], event["excerpt"]) == ("completed", "Third.")
