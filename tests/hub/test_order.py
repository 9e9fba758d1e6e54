"""A session's three watches give one stream, in the order of the transcript."""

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
