"""1,000 waiters against 100, each with a connection of its own to the daemon."""

import resource
from functools import partial

from harness.wire import Wire

from benchmarks.measuring import AGENTS, at_work
from benchmarks.scaling import FLAT, LINEAR, against_a_tenth

WAITERS, ROUNDS = 1000, 2


def measure(box):
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    for load in (_on_one_session, _on_a_session_each, _on_one_channel):
        yield from against_a_tenth(box, WAITERS, load)


class _Crowd:
    def __init__(self, meter, requests, callers=()):
        self._box = meter.box
        self._wires = [Wire(meter.box).greet() for _ in requests]
        for wire, agent in zip(self._wires, callers, strict=False):
            wire.speak_for(agent)
        for wire, request in zip(self._wires, requests, strict=True):
            wire.send(wire.request("arm", **request))
        self._cursors = [wire.receive()["result"]["cursor"] for wire in self._wires]

    def wait(self):
        for wire, cursor in zip(self._wires, self._cursors, strict=True):
            wire.send(wire.request("wait", cursor=cursor))
        self._box.await_waits(len(self._wires))

    def hear(self, field):
        """What each waiter's events say."""
        results = [wire.receive()["result"] for wire in self._wires]
        self._cursors = [result["cursor"] for result in results]
        return [[event[field] for event in result["events"]] for result in results]


def _on_one_session(meter, size):
    agent = at_work(AGENTS[0](meter.box))
    meter.start()
    with meter.step("one session: arm", LINEAR):
        crowd = _Crowd(meter, [{"sessions": [agent.id], "until": ["turn_end"]}] * size)
    with meter.step("one session: wait and wake", LINEAR, ROUNDS):
        for answer in map(str, range(ROUNDS)):
            crowd.wait()
            agent.finish(answer)
            assert crowd.hear("excerpt") == [[answer]] * size
            agent.prompt()


def _on_a_session_each(meter, size):
    agents = [at_work(AGENTS[n % len(AGENTS)](meter.box)) for n in range(size)]
    meter.start()
    meter.call("sync")
    with meter.step("a session each: arm", LINEAR):
        crowd = _Crowd(
            meter,
            [{"sessions": [agent.id], "until": ["turn_end"]} for agent in agents],
            agents[::-1],
        )
    with meter.step("a session each: wait", LINEAR):
        crowd.wait()
        meter.settle()
    with meter.step("a session each: wake", LINEAR):
        for agent in agents:
            agent.finish(agent.id)
        assert crowd.hear("excerpt") == [[agent.id] for agent in agents]
        meter.settle()
    wire = Wire(meter.box).greet().speak_for(agents[0])

    def tell_who_asks():
        assert wire.exchange(wire.request("whoami"))["result"]["session_id"] == agents[0].id

    meter.repeat("a session each: tell who asks", FLAT, 50, tell_who_asks)


def _on_one_channel(meter, size):
    meter.start()
    crowd = _Crowd(meter, [{"channels": ["all"]}] * size)
    with meter.step("one channel: wait and wake", LINEAR, ROUNDS):
        for body in map(str, range(ROUNDS)):
            crowd.wait()
            meter.call("signal", channel="all", body=body)
            assert crowd.hear("body") == [[body]] * size
    crowd.wait()
    meter.settle()
    meter.repeat(
        "a send to another channel", FLAT, 50, partial(meter.call, "signal", channel="b", body="x")
    )
