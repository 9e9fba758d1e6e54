"""Live sessions that have no transcript yet."""

from harness import ClaudeActor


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
