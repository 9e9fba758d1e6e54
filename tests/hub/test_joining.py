"""Joining and leaving, and what a user is told when that cannot work."""

import json
import re
import shutil
import stat
import subprocess
import sys

import pytest
from harness import ClaudeActor
from harness.box import until
from harness.conditions import NO_DAEMON
from harness.fleet import Fleet
from harness.postgres import PASSWORD, free_port

WITHOUT_EXTRA = (
    sys.executable,
    "-P",
    "-c",
    "import sys; sys.modules['psycopg'] = None; from ccwatch_cli.main import main; main()",
)


def refusal(box, url, *options, **more):
    error = box.error("hub", "join", url, "--yes", "--json", *options, **more)
    assert not (box.state / "hub.json").exists()
    return error["message"]


def test_without_a_hub_none_of_it_is_loaded(box, claude):
    claude.turn()
    script = (
        "import sys; from ccwatch_cli.app import run; "
        f"run(['wait', 'on', '{claude.id}', '--since', 'start']); "
        "print(sorted(x for x in sys.modules if 'psycopg' in x or 'hub.db' in x))"
    )
    done = box.run(program=(sys.executable, "-P", "-c", script), env=NO_DAEMON)
    assert done.stdout.splitlines()[-1] == "[]"
    assert box.json("hub", "status", "--json", code=1) == {"joined": False}
    for command in (["signal", "hub:x", "hi"], ["wait", "arm", "a@b"], ["ps", "--hub"]):
        assert "ccwatch hub join" in box.error(*command, env=NO_DAEMON)["message"]


def test_nothing_is_sent_or_made_without_consent(fleet):
    machine = fleet.machine("shy")
    done = machine.run("hub", "join", fleet.url, "--only", "app")
    assert done.returncode == 1 and "--yes" in done.stderr
    assert "for app:" in done.stdout and "Tool output" in done.stdout
    assert fleet.sql("SELECT 1 FROM pg_namespace WHERE nspname = 'ccwatch'") == []


def test_each_mistake_in_the_url_gets_its_cure(fleet, postgres):
    box, database = fleet.machine("a"), fleet.database
    latin = postgres.create(options="ENCODING LATIN1 LOCALE 'C' TEMPLATE template0")
    cures = {
        "db.example.org": "no PostgreSQL URL",
        f"mysql://ccwatch:{PASSWORD}@127.0.0.1/x": "no PostgreSQL URL",
        postgres.url(database, password=f"{PASSWORD}@{PASSWORD}"): "%40",
        postgres.url(database, password=f"{PASSWORD}/{PASSWORD}"): "%2F",
        postgres.url(database, password=f"not-{PASSWORD}"): "PGPASSWORD",
        postgres.url(database, port=free_port()): "that PostgreSQL is running",
        postgres.url("nowhere"): "create it",
        postgres.url("postgres"): "role that owns the database",
        postgres.url(latin): "--encoding=UTF8",
        f"{fleet.url}?sslmode=require": "ssl = on",
    }
    for url, cure in cures.items():
        assert cure in (message := refusal(box, url)), url
        assert PASSWORD not in message
    assert "cannot name a machine" in refusal(box, fleet.url, "--name", "a@b")
    assert "'.[hub]'" in refusal(box, fleet.url, program=WITHOUT_EXTRA)


def test_a_certificate_is_checked_and_its_path_outlives_the_shell(own_postgres):
    def certificate(path):
        command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes".split()
        command += ["-subj", "/CN=hub", "-addext", "subjectAltName=IP:127.0.0.1"]
        command += ["-out", path.with_suffix(".crt"), "-keyout", path.with_suffix(".key")]
        subprocess.run(command, check=True, capture_output=True)
        return path.with_suffix(".crt")

    own_postgres.stop()
    served = certificate(own_postgres.data / "server")
    own_postgres.own(served.with_suffix(".key"))
    own_postgres.settings["ssl"] = "on"
    own_postgres.start()
    with Fleet(own_postgres) as fleet:
        machine = fleet.machine("careful")
        certificate(machine.cwd / "ca")
        url = f"{fleet.url}?sslmode=verify-full"
        assert "sslrootcert=FILE" in refusal(machine, url)
        assert "sslrootcert=FILE" in refusal(machine, f"{url}&sslrootcert=ca.crt")
        (machine.cwd / "ca.crt").write_bytes(served.read_bytes())
        assert machine.join(f"{url}&sslrootcert=ca.crt")["connected"]
        sql = "SELECT DISTINCT ssl FROM pg_stat_ssl JOIN pg_stat_activity USING (pid)"
        assert fleet.sql(f"{sql} WHERE usename = 'ccwatch'") == [(True,)]


def test_the_password_is_kept_close_and_never_shown(fleet):
    machine = fleet.machine("a")
    bare = fleet.url.replace(f":{PASSWORD}", "")
    joined = machine.run("hub", "join", bare, "--yes", env={"PGPASSWORD": PASSWORD})
    assert joined.returncode == 0, joined.stderr
    shown = [joined, machine.run("hub", "status"), machine.run("hub", "sync", "--json")]
    fleet.sql("DROP SCHEMA ccwatch CASCADE")
    shown += [machine.run("hub", "status"), machine.run("doctor")]
    assert "ccwatch hub join" in shown[-2].stderr and shown[-2].returncode == 1
    assert not any(PASSWORD in each.stdout + each.stderr for each in shown)
    files = [each for each in machine.state.rglob("*") if each.is_file()]
    [holder] = [each for each in files if PASSWORD.encode() in each.read_bytes()]
    assert stat.S_IMODE(holder.stat().st_mode) == 0o600


def test_a_name_is_one_machines_until_it_leaves_or_is_replaced(fleet):
    first, second = fleet.joined("box"), fleet.machine("box")
    assert "--name" in refusal(second, fleet.url, "--name", "box")
    assert first.join(fleet.url)["connected"]
    second.join(fleet.url, "--take-over")
    until(lambda: "no longer has the name" in first.call("hub_status").get("problem", ""), "it")
    assert second.json("hub", "leave", "--json")["warnings"] == []
    assert first.join(fleet.url)["connected"]


def states_of(machine):
    return {each["host"]: each["state"] for each in machine.call("hub_status")["hosts"]}


def copy_of(original, fleet, name):
    copy, sockets = fleet.machine(name), shutil.ignore_patterns("*.sock")
    original.run("daemon", "stop")
    shutil.copytree(original.home, copy.home, dirs_exist_ok=True, ignore=sockets)
    original.start_daemon()
    original.sync()
    return copy


def test_a_copied_home_leaves_the_original_its_name(fleet):
    original = fleet.joined("a")
    copy = copy_of(original, fleet, "b")
    copy.start_daemon()
    until(lambda: "is a copy" in copy.call("hub_status").get("problem", ""), "it to hold back")
    renamed = [copy.run("hub", "join", fleet.url, "--name", x, "--yes").stderr for x in "bc"]
    assert ["stays with its original" in each for each in renamed] == [True, False]
    copy.sync()
    assert states_of(original) == {"a": "online", "c": "online"}
    assert fleet.sql("SELECT name FROM hosts WHERE machine IS NULL") == [("b",)]


def test_an_original_takes_back_the_name_that_a_copy_which_cannot_be_told_gave_up(fleet):
    original = fleet.joined("a")
    stored = json.loads((path := original.state / "hub.json").read_text())
    path.write_text(json.dumps(stored | {"birthplace": ""}))  # As the first release left it.
    copy = copy_of(original, fleet, "b")
    copy.join(fleet.url)
    until(lambda: states_of(copy) == {"a": "online", "b": "online"}, "both")
    assert original.sync()["connected"]


def test_a_newer_schema_is_refused_only_if_it_says_so(fleet):
    member = fleet.joined("a")
    cursor = member.cursor(channels=["hub:x"])
    fleet.sql("UPDATE meta SET version = version + 1")
    assert member.json("signal", "hub:x", "fine", env=NO_DAEMON)["signal_id"]
    fleet.sql("UPDATE meta SET oldest_user = version")
    assert "Upgrade ccwatch" in refusal(fleet.machine("b"), fleet.url)
    assert "Upgrade ccwatch" in member.error("wait", cursor, env=NO_DAEMON)["message"]


@pytest.mark.parametrize("purge", [False, True])
def test_leaving_stops_the_sending(fleet, purge):
    leaver, stayer = fleet.joined("leaver"), fleet.joined("stayer")
    worker = ClaudeActor(leaver).launch().turn("Aardvark.")
    leaver.sync()
    cursor = stayer.cursor(leaver.named(worker), until=["turn_end"])
    left = leaver.json("hub", "leave", "--json", *["--purge"] * purge)
    assert left["removed_sessions"] == purge and not (leaver.state / "hub.json").exists()
    worker.turn("Zebra.")
    assert leaver.json("search", "zebra", "--json")["sessions"]
    if purge:
        gap = stayer.look(cursor)
        assert (gap["status"], gap["gap_reason"]) == ("gap", "deleted")
        cursor = gap["cursor"]
    assert re.search("has left|no longer shared", stayer.error("wait", cursor)["message"])
    dump = fleet.dump().decode()
    assert "Zebra" not in dump and ("Aardvark" in dump) != purge


def test_joining_again_keeps_the_states_and_names_what_is_no_longer_shared(fleet):
    machine = fleet.joined("a")
    worker = ClaudeActor(machine).launch().turn("Previous.")
    worker.announce("busy")
    worker.prompt()
    machine.sync()
    machine.join(fleet.url)
    until(lambda: machine.call("ps", hub=True)["sessions"], "its state")
    request = {"sessions": [machine.named(worker)], "since": "prompt", "until": ["turn_end"]}
    cursor = machine.call("arm", hub=True, **request)["cursor"]
    assert machine.look(cursor)["status"] == "waiting"
    warnings = machine.run("hub", "join", fleet.url, "--only", "ap", "--yes").stderr
    assert "No session here is in 'ap'" in warnings and "1 sessions outside --only" in warnings
    assert "no longer shared" in machine.error("wait", cursor)["message"]


def test_a_machine_that_lost_the_extra_works_on_and_can_leave(fleet):
    machine, lacking = fleet.joined("a"), {"program": WITHOUT_EXTRA, "env": NO_DAEMON}
    assert machine.arm(ClaudeActor(machine).id, "--expect", **lacking)
    assert "--take-over" in machine.json("hub", "leave", "--json", **lacking)["warnings"][0]
    assert "join that again" in machine.error("hub", "leave", "--purge")["message"]


def test_sync_needs_no_daemon(fleet):
    machine = fleet.machine("batch")
    worker = ClaudeActor(machine).turn("Nightly result.")
    machine.json("hub", "join", fleet.url, "--name", "batch", "--yes", "--json", env=NO_DAEMON)
    assert fleet.sql("SELECT count(*) FROM sessions") == [(0,)]
    [host] = machine.json("hub", "sync", "--json", env=NO_DAEMON)["hosts"]
    assert (host["sessions"], host["unsent"]) == (1, 0)
    assert worker.id in json.dumps(
        machine.json("search", "nightly", "--hub", "--json", env=NO_DAEMON)
    )
    assert not machine.background()
