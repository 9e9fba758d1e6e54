"""Arming on a 2 GB transcript, against arming on a small one."""

import os
from functools import partial

from watch.scenes import begin

from benchmarks.measuring import AGENTS, connected, in_turns, milliseconds, ratio

LARGE_BYTES, SMALL_BYTES = 2 * 10**9, 100_000
OUTPUT = rb"tests/test_example.py ........ [100%]\n" * 800


def measure(box):
    call = connected(box)

    def arm(agent, **request):
        armed = call("arm", sessions=[agent.id], **request)
        assert armed["targets"][0]["last_turn"]["excerpt"] == "Done."

    for kind in AGENTS:
        large, small = _grown(kind(box), LARGE_BYTES), _grown(kind(box), SMALL_BYTES)
        for condition in ("turn_end", "idle", "done"):
            arms = (partial(arm, agent, until=[condition]) for agent in (large, small))
            yield ratio(f"{kind.provider}, until {condition}", *in_turns(40, *arms), at_most=2)
        # These two have to find where the work began.
        arms = [partial(arm, agent, until=["done"]) for agent in (large, small)]
        since_prompt = in_turns(40, *(partial(each, since="prompt") for each in arms))
        yield ratio(f"{kind.provider}, until done, since prompt", *since_prompt, at_most=2)
        grown = zip(*(_after_a_turn(arms, large, small) for _ in range(40)), strict=True)
        yield ratio(f"{kind.provider}, until done, after each turn", *grown, at_most=2)
        for agent in (large, small):
            agent.skew = 0
            begin(agent)
        yield ratio(f"{kind.provider}, until done, in a turn", *in_turns(40, *arms), at_most=2)
        large.path.unlink()


def _after_a_turn(arms, *agents):
    for agent in agents:
        agent.turn()
        agent.skew += 1
    return [milliseconds(each) for each in arms]


def _grown(agent, size):
    """Whole turns, each with ids of its own and 30 kB of a tool's output."""
    agent.skew = -size / len(OUTPUT) - 60
    agent.turn().launch()
    agent.skew += 1
    with agent.path.open("ab") as transcript:
        while transcript.tell() < size:
            with agent.draft() as turn:
                agent.prompt()
                agent.result(agent.call("make test"), "OUTPUT")
                agent.finish()
            agent.skew += 1  # A Codex turn that follows at once belongs to the same work.
            transcript.write(turn.replace(b"OUTPUT", OUTPUT))
        os.fsync(transcript.fileno())
    return agent
