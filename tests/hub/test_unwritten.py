"""Live sessions that have no transcript yet."""

from harness import ClaudeActor
from release.kept import Kept


def states(machine):
    rows = machine.call("ps", hub=True)["sessions"]
    return [(each["session_id"], each["state"], each.get("reason")) for each in rows]


def test_one_is_listed_while_it_lives_and_leaves_nothing_behind(fleet):
    laptop, build = fleet.joined("laptop"), fleet.joined("build")
    new = ClaudeActor(build).launch("waiting", waiting_for="dialog open")
    build.sync()
    assert states(laptop) == [(new.id, "blocked", "dialog")]
    assert "BLOCKED (dialog)" in laptop.run("ps", "--hub").stdout

    build.kill_daemon()
    fleet.sql("UPDATE hosts SET heard_at = now() - interval '5 min' WHERE name = 'build'")
    assert states(laptop) == [(new.id, "unknown", None)]

    new.kill()
    build.start_daemon()
    build.sync()
    assert states(laptop) == []
    assert new.id.encode() not in fleet.dump()


def test_a_hub_of_the_first_release_gets_the_column(fleet):
    dump = Kept("0.1.0").hub.read_bytes()
    fleet.postgres.run("psql", "--set=ON_ERROR_STOP=1", fleet.database, input=dump)
    laptop = fleet.joined("laptop")
    new = ClaudeActor(laptop).launch("waiting", waiting_for="dialog open")
    laptop.sync()
    assert (new.id, "blocked", "dialog") in states(laptop)
    signals = laptop.call("recent_signals", hub=True)["signals"]
    assert [each["channel"] for each in signals] == ["hub:deploy"]
