"""A session's three watches give one stream, in the order of the transcript."""

import pytest
from harness import ClaudeActor


def test_each_done_follows_its_turn_although_the_clock_went_back(fleet):
    machine, other = fleet.machine("a"), fleet.joined("other")
    worker = ClaudeActor(machine).launch()
    for number, skew in enumerate((-100, -4000, -3900, -50)):
        worker.skew = skew
        worker.turn(str(number))
    worker.announce("idle")
    machine.join(fleet.url)
    machine.sync()
    cursor = other.cursor(machine.named(worker), until=["message", "done"], since="start")
    told = [(each["kind"], each["excerpt"]) for each in other.collect(cursor, 8)[0]]
    assert told == [(kind, str(number)) for number in range(4) for kind in ("message", "done")]


@pytest.mark.parametrize("skew", [0, -100])
@pytest.mark.parametrize("is_first", [True, False])
def test_a_gap_stays_between_the_works_around_it(fleet, skew, is_first):
    machine, other = fleet.joined("a"), fleet.joined("other")
    worker = ClaudeActor(machine).launch().turn("Old.")
    worker.announce("idle")
    cursor = other.cursor(machine.named(worker), until=["message", "done"])
    machine.kill_daemon()
    if not is_first:
        worker.turn("Before.")
    worker.prompt()
    worker.append(b'{"type":"assistant","message":{"content":"cut sho\n')
    worker.skew = skew
    worker.finish("After.")
    machine.start_daemon()
    told = []
    while len(told) < (3 if is_first else 5):
        result = other.wait(cursor)
        cursor = result["cursor"]
        told += [x["kind"] for x in result["events"]] + ["gap"] * (result["status"] == "gap")
    assert told == ["message", "done"] * (not is_first) + ["gap", "message", "done"]
