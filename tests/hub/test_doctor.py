"""What `doctor` says of a hub."""

import json
import os

from harness import ClaudeActor, until
from harness.postgres import PASSWORD, free_port


def findings(machine, **options):
    done = machine.run("doctor", "--json", **options)
    assert PASSWORD not in done.stdout
    found = [each for each in json.loads(done.stdout)["findings"] if each["check"] == "hub"]
    assert done.returncode or not any(each["level"] == "problem" for each in found)
    return found


def problem(machine, **options):
    [found] = (each for each in findings(machine, **options) if each["level"] != "ok")
    assert found["level"] == "problem"
    return f"{found['message']} {found['cure']}"


def test_it_follows_a_machine_from_before_joining_until_all_is_sent(fleet):
    machine = fleet.machine("a")
    assert findings(machine) == []
    ClaudeActor(machine).turn()
    machine.join(fleet.url)
    machine.sync()
    assert [each["level"] for each in findings(machine)] == ["ok", "ok"]

    machine.run("daemon", "stop")
    before = fleet.sql("SELECT * FROM hosts")
    assert "nothing is sent" in problem(machine)
    assert fleet.sql("SELECT * FROM hosts") == before
    assert not machine.daemon_status()["running"]

    fleet.sql(
        """CREATE FUNCTION dawdle() RETURNS trigger LANGUAGE plpgsql
               AS $$ BEGIN PERFORM pg_sleep(100); RETURN NEW; END $$;
           CREATE TRIGGER slow BEFORE INSERT ON messages FOR EACH ROW EXECUTE FUNCTION dawdle()"""
    )
    ClaudeActor(machine).turn()
    machine.start_daemon()
    until(lambda: machine.call("hub_status")["unsent"], "a backlog")
    unsent = findings(machine)[-1]
    assert (unsent["level"], unsent["unsent"] > 0) == ("warning", True)
    assert "ccwatch hub sync" in unsent["cure"]


def test_each_obstacle_comes_with_its_cure(fleet):
    machine = fleet.joined("a")
    machine.run("daemon", "stop")
    (hidden := machine.home / "hidden").mkdir()
    (hidden / "psycopg.py").write_text("raise ImportError")
    assert "`hub` extra" in problem(machine, env={"PYTHONPATH": os.fspath(hidden)})

    fleet.sql("UPDATE hosts SET machine = 'another'")
    assert "--name OTHER" in problem(machine)

    membership = json.loads((path := machine.state / "hub.json").read_text())
    for change, cure in (
        ({"password": "wrong"}, "PGPASSWORD"),
        ({"port": str(free_port())}, "Check its host and port"),
    ):
        path.write_text(json.dumps(membership | {"connection": membership["connection"] | change}))
        assert cure in problem(machine)

    path.write_text("{")
    assert "ccwatch hub join" in problem(machine)
