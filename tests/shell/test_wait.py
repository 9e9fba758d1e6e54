import json
import signal

import pytest


def test_a_blocked_wait_wakes_with_the_answer(box, agent):
    agent.turn("An earlier answer.")
    cursor = box.run("wait", "arm", agent.id).stdout.strip()
    waiter = box.start("wait", cursor)
    box.await_clients(1)
    agent.turn("All tests pass.")

    result = waiter.result()
    [event] = result["events"]
    assert (waiter.code(), result["status"]) == (0, "event")
    assert (event["kind"], event["outcome"]) == ("turn_end", "completed")
    assert (event["session_id"], event["provider"]) == (agent.id, agent.provider)
    assert event["excerpt"] == "All tests pass."
    assert box.json("wait", cursor, "--timeout", "0")["events"] == [event]
    assert box.json("wait", result["cursor"], "--timeout", "0", code=2)["status"] == "waiting"
