"""Listing a watch on another machine's session."""

from harness import ClaudeActor, until
from harness.postgres import Wire


def test_its_work_is_open_or_over_and_unknown_while_the_hub_is_silent(fleet, postgres):
    wire = fleet.enter_context(Wire(postgres.port))
    laptop, build = fleet.joined("laptop", port=wire.port), fleet.joined("build")
    worker = ClaudeActor(build).launch().turn("Before.")

    def statuses():
        return [(each["name"], each["status"]) for each in laptop.call("wait_list")["watches"]]

    laptop.cursor(build.named(worker), until=["turn_end"], name="first")
    until(lambda: statuses() == [("first", "open")], "an open watch")
    worker.turn("After.")
    until(lambda: statuses() == [("first", "over")], "the turn's end")

    laptop.cursor(build.named(worker), until=["turn_end"], name="second")
    wire.cut()
    assert statuses() == [("second", "unknown"), ("first", "over")]
