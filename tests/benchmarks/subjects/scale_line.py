"""A line of 54 MB against one of 5.4 MB: a tool's output, and then an answer."""

import random
from functools import partial

from benchmarks.measuring import AGENTS, at_work
from benchmarks.scaling import LINEAR, against_a_tenth

LINE_BYTES = 54 * 10**6
#: A writer may put a line down in pieces, and a waiter looks after each.
PIECE_BYTES = 256 << 10
NEEDLE = "quuxotic"


def measure(box):
    for kind, load in zip(AGENTS, (_answer, _output), strict=True):
        yield from against_a_tenth(box, LINE_BYTES, partial(load, kind))


def _text(size):
    chance = random.Random(0)
    words = ["".join(chance.choices("abdeiklmnorstu", k=7)) for _ in range(20_000)]
    lines = [" ".join(chance.choices(words, k=10)) for _ in range(20_000)]
    return "\n".join([*chance.choices(lines, k=size // len(rf"{lines[0]}\n")), NEEDLE])


def _output(kind, meter, size):
    agent = at_work(kind(meter.box))
    with agent.draft() as rest:
        agent.result(agent.call("make test"), _text(size))
        agent.finish(f"It says {NEEDLE[::-1]}.")
    _go_through(meter, "output", agent, rest, NEEDLE[::-1])


def _answer(kind, meter, size):
    agent = at_work(kind(meter.box))
    with agent.draft() as rest:
        agent.finish(_text(size))
    _go_through(meter, "answer", agent, rest, NEEDLE)


def _go_through(meter, what, agent, rest, phrase):
    def step(name):
        return meter.step(f"{what}: {name}", LINEAR)

    def arm(**request):
        return meter.call("arm", sessions=[agent.id], **request)

    def hear(cursor):
        events = []
        while (result := meter.call("wait", cursor=cursor, deadline=0))["status"] == "event":
            events, cursor = events + result["events"], result["cursor"]
        message, end = events
        assert phrase in message["excerpt"]
        assert (end["kind"], end["outcome"]) == ("turn_end", "completed")

    nearly_all = rest.index(NEEDLE.encode())
    meter.box.state.mkdir(mode=0o700)
    (meter.box.state / "config.toml").write_text("[index]\nbackground = false\n")
    meter.start()
    cursor = arm(until=["turn_end", "phrase"], phrase=phrase)["cursor"]
    with step("wait while it is written"):
        for at in range(0, nearly_all, PIECE_BYTES):
            agent.append(rest[at : min(at + PIECE_BYTES, nearly_all)])
            assert meter.call("wait", cursor=cursor, deadline=0)["status"] == "waiting"
    with step("wake"):
        agent.append(rest[nearly_all:])
        hear(cursor)
    with step("arm"):
        assert arm(until=["turn_end"])["targets"][0]["last_turn"]["outcome"] == "completed"
    with step("index"):
        meter.call("sync")
        meter.settle()
    for mode in ("words", "substring"):
        with step(f"search for {mode}"):
            [found] = meter.call("search", query=NEEDLE, mode=mode)["sessions"]
        assert NEEDLE in found["matches"][0]["snippet"]
    with step("show"):
        shown = meter.call("show", session=agent.id, tools=True)
    assert any(each["text"].endswith(f"\n{NEEDLE}") for each in shown["messages"])
