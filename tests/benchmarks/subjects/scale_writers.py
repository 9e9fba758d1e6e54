"""100 sessions writing at once against 10, with a waiter on each, one on all, and the index."""

import time
from concurrent.futures import ThreadPoolExecutor

from harness.box import PATIENCE
from harness.wire import Wire

from benchmarks.measuring import pause, team
from benchmarks.scaling import LINEAR, against_a_tenth

SESSIONS, TURNS = 100, 20
OUTPUT = "tests/test_example.py ........ [100%]\n" * 100


def measure(box):
    yield from against_a_tenth(box, SESSIONS, _load)


def _load(meter, size):
    agents = team(meter.box, size)
    meter.start()
    watches = [*([agent] for agent in agents), agents]
    wires = [Wire(meter.box).greet().speak_for(agents[n - 1]) for n in range(len(watches))]
    cursors = [
        meter.call("arm", sessions=[a.id for a in w], until=["turn_end"])["cursor"] for w in watches
    ]
    meter.settle()
    with meter.step("all turns", LINEAR), ThreadPoolExecutor(len(watches) + size) as threads:
        heard = threads.map(_follow, wires, cursors, watches)
        list(threads.map(_work, agents))
        for watch, answers in zip(watches, heard, strict=True):
            assert answers == {agent.id: _answers_of(agent) for agent in watch}
        meter.call("sync")
    for agent in agents:
        shown = meter.call("show", session=agent.id)["messages"]
        assert [each["text"] for each in shown if each["role"] == "assistant"] == _answers_of(agent)


def _answers_of(agent):
    return [f"Answer {number} of {agent.id}" for number in range(TURNS)]


def _work(agent):
    for answer in _answers_of(agent):
        pause(0.25)
        agent.result(agent.call("make test"), OUTPUT)
        pause(0.25)
        agent.finish(answer)
        agent.prompt()


def _follow(wire, cursor, agents):
    answers = {agent.id: [] for agent in agents}
    while True:
        is_whole = sum(map(len, answers.values())) >= TURNS * len(agents)
        deadline = 0 if is_whole else time.time() + 4 * PATIENCE
        result = wire.exchange(wire.request("wait", cursor=cursor, deadline=deadline))["result"]
        assert result["status"] == ("waiting" if is_whole else "event"), result
        if is_whole:
            return answers
        for event in result["events"]:
            answers[event["session_id"]].append(event["excerpt"])
        cursor = result["cursor"]
