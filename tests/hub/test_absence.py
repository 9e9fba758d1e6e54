"""A machine that comes back after more than the seven days for which events are kept."""

import os
import time

from harness import ClaudeActor
from harness.conditions import NO_DAEMON

DAY = 86400


def run_long_ago(actor):
    actor.skew = -8 * DAY
    actor.turn("Long ago.")
    os.utime(actor.path, (time.time() + actor.skew,) * 2)


def test_what_ran_since_it_joined_is_sent_unasked(fleet):
    machine = fleet.joined("a")
    machine.run("daemon", "stop")
    os.utime(machine.state / "hub.json", (time.time() - 9 * DAY,) * 2)
    run_long_ago(ClaudeActor(machine))
    machine.start_daemon()
    machine.sync()
    assert fleet.sql("SELECT event->>'excerpt' FROM events WHERE kind = 'turn_end'") == [
        ("Long ago.",)
    ]


def test_an_expected_session_gives_its_events_or_a_gap_however_old_its_file(fleet):
    machine, waiter = fleet.joined("a"), fleet.joined("w")
    lasting, deleted = ClaudeActor(machine), ClaudeActor(machine)
    cursors = [waiter.cursor(machine.named(each), expect=True) for each in (lasting, deleted)]
    machine.run("daemon", "stop")
    run_long_ago(lasting)
    run_long_ago(deleted)
    machine.json("sync", "--json", env=NO_DAEMON)
    deleted.path.unlink()
    machine.start_daemon()
    [done] = waiter.wait(cursors[0])["events"]
    assert (done["kind"], done["excerpt"]) == ("done", "Long ago.")
    assert waiter.wait(cursors[1])["gap_reason"] == "deleted"
