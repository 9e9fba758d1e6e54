"""Machines, connections and the database go away, and nothing is lost or doubled."""

import os
import random
import shutil
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import count

import pytest
from harness import ClaudeActor, CodexActor
from harness.box import until
from harness.conditions import NO_DAEMON
from harness.fleet import Fleet
from harness.postgres import Wire

from watchd.client.connection import Lost
from watchd.errors import Unavailable

GONE = (Lost, OSError, Unavailable)
PATIENCE = 120


def persistently(call):
    def attempt():
        with suppress(*GONE):
            return call()

    return until(attempt, "an answer", PATIENCE)


@pytest.mark.timeout(400)
def test_every_watcher_gets_every_signal_and_turn_end_once_and_in_order(own_postgres):
    chance, over = random.Random(1), threading.Event()
    with Fleet(own_postgres) as fleet, ThreadPoolExecutor(16) as pool:
        fleet.callback(over.set)
        wire = fleet.enter_context(Wire(own_postgres.port))
        machines = [fleet.joined(name, port=wire.port) for name in "abc"]
        kinds = ClaudeActor, CodexActor, ClaudeActor
        workers = [
            kind(machine).launch().turn("Before.")
            for kind, machine in zip(kinds, machines, strict=True)
        ]
        names = [machine.named(worker) for machine, worker in zip(machines, workers, strict=True)]
        request = {"channels": ["hub:all"], "until": ["turn_end", "done"]}
        cursors = [machine.cursor(*names, **request) for machine in machines]
        sent, turns, seen = [[] for _ in range(8)], [[], [], []], [[], [], []]

        def send(number):
            for n in count():
                body = f"{number}:{n}"
                answer = persistently(lambda b=body: machines[number % 3].send("hub:all", b, b))
                sent[number].append(answer["signal_id"])
                if over.wait(0.2):
                    return

        def work(number):
            while not over.wait(0.2):
                workers[number].skew += 1  # Or Codex's turns would seem queued, and be one work.
                workers[number].turn(answer := f"Turn {len(turns[number])}")
                turns[number].append(answer)

        def watch(number, cursor):
            while not any(each.get("body") == "end" for each in seen[number][-50:]):
                result = persistently(lambda c=cursor: machines[number].wait(c, 1))
                assert result["status"] in ("event", "waiting"), result
                seen[number] += result["events"]
                cursor = result["cursor"]
            return cursor

        def await_progress():
            marks = [len(each) for each in sent + seen]

            def has_gone_on():
                assert not any(job.done() for job in watchers), [x.result(0) for x in watchers]
                return all(len(x) > mark + 1 for x, mark in zip(sent + seen, marks, strict=True))

            until(has_gone_on, "progress", PATIENCE)

        def kill(machine):
            machine.kill_daemon()
            machine.start_daemon()

        def restart(crash):
            own_postgres.stop(crash=crash)
            own_postgres.start()

        writers = [pool.submit(send, n) for n in range(8)] + [
            pool.submit(work, n) for n in range(3)
        ]
        watchers = [pool.submit(watch, *each) for each in enumerate(cursors)]
        faults = [*((kill, each) for each in machines), (restart, True), (restart, False)]
        faults.append((Wire.silence, wire))
        try:
            for fault, argument in chance.sample(faults, len(faults)):
                await_progress()
                fault(argument)
            await_progress()
        finally:
            over.set()
            for job in writers:
                job.result()
            persistently(lambda: machines[0].send("hub:all", "end", "end"))

        for machine in machines:
            persistently(machine.sync)
        for machine, job, events in zip(machines, watchers, seen, strict=True):
            cursor = job.result()
            while (rest := machine.wait(cursor, 1))["events"]:
                events += rest["events"]
                cursor = rest["cursor"]
            for number, ids in enumerate(sent):
                own = [x for x in events if x.get("body", "").startswith(f"{number}:")]
                assert [each["signal_id"] for each in own] == ids
            for worker, answers in zip(workers, turns, strict=True):
                own = [x for x in events if x.get("session_id") == worker.id]
                assert [(x["kind"], x["excerpt"]) for x in own] == [
                    (kind, answer) for answer in answers for kind in ("turn_end", "done")
                ]
        orders = {tuple(x["event_id"] for x in events if "body" in x) for events in seen}
        assert len(orders) == 1
        assert len({frozenset(x["event_id"] for x in events) for events in seen}) == 1


def test_a_machine_that_was_cut_off_is_unknown_works_on_and_catches_up(fleet):
    wire = fleet.enter_context(Wire(fleet.postgres.port))
    train, office = fleet.joined("train", port=wire.port), fleet.joined("office")
    worker = ClaudeActor(train).launch().turn("Before.")
    name = train.named(worker)
    ends = office.cursor(name, until=["turn_end"])
    early = office.cursor(name, until=["idle"])
    mixed = train.cursor(worker.id, channels=["hub:news"], until=["turn_end"])
    train.sync()

    wire.cut()
    worker.turn("In the tunnel.")
    assert train.wait(mixed, 0)["events"][0]["excerpt"] == "In the tunnel."
    worker.announce("busy")
    worker.prompt("A long job")
    doubtful = office.armed(name, until=["idle"])
    assert "does not answer" in doubtful["warnings"][0]
    for cursor in (early, doubtful["cursor"]):
        assert office.look(cursor)["status"] == "waiting"  # Though the hub says idle.
    with pytest.raises(Unavailable, match="the hub has nothing"):
        office.armed(train.named(ClaudeActor(train)), until=["turn_end"])
    with pytest.raises(Unavailable, match="which turn"):
        office.armed(name, since="prompt", until=["turn_end"])
    with pytest.raises(Unavailable, match="not queued"):
        train.send("hub:news", "from the tunnel")
    fleet.sql("UPDATE hosts SET heard_at = now() - interval '31 s' WHERE name = 'train'")
    silent = office.look(ends)
    assert (silent["status"], silent["targets"][0]["state"]) == ("waiting", "unknown")
    assert [each["state"] for each in office.call("ps", hub=True)["sessions"]] == ["unknown"]
    assert "train" in office.call("search", hub=True, query="before")["warnings"][0]
    office.send("hub:news", "meanwhile")

    wire.mend()
    [missed], ends = office.collect(ends, 1)
    assert missed["excerpt"] == "In the tunnel."
    assert [each.get("body") for each in train.collect(mixed, 2)[0]] == [None, "meanwhile"]
    until(lambda: office.look(ends)["targets"][0]["state"] == "running", "its state")
    assert office.look(doubtful["cursor"])["status"] == "waiting"
    worker.finish("Arrived.")
    worker.announce("idle")
    assert office.wait(doubtful["cursor"])["events"][0]["excerpt"] == "Arrived."
    assert [each["excerpt"] for each in office.wait(ends)["events"]] == ["Arrived."]


def test_a_wait_outlasts_the_database(own_postgres):
    with Fleet(own_postgres) as fleet:
        machine = fleet.joined("a")
        cursor = machine.cursor(channels=["hub:x"])
        own_postgres.stop()
        waiter = machine.start("wait", cursor)
        assert machine.error("signal", "hub:x", "lost")["error"] == "unavailable"
        timed_out = machine.json("wait", cursor, "--timeout", "0", code=2)
        assert "cannot be used" in timed_out["targets"][0]["warning"]
        machine.await_waits(1)
        own_postgres.start()
        machine.send("hub:x", "back")
        assert [each["body"] for each in waiter.result()["events"]] == ["back"]


@pytest.mark.parametrize("way", ["in-place", "dump", "files", "another"])
def test_a_restored_or_another_database_is_a_reset(own_postgres, way):
    postgres = own_postgres
    with Fleet(postgres) as fleet:
        machine = fleet.joined("a")
        worker = ClaudeActor(machine).turn("Kept.")
        machine.send("hub:x", "kept")
        machine.sync()
        cursor = machine.cursor(channels=["hub:x"])
        dump, copy = fleet.dump("--clean", "--if-exists"), postgres.folder / "copy"
        if way == "files":
            postgres.stop()
            postgres.copy(postgres.data, copy)
            postgres.start()
        machine.send("hub:x", "acknowledged, and not in the backup")
        worker.turn("Later.")
        machine.sync()
        if way == "files":
            postgres.stop()
            shutil.rmtree(postgres.data)
            copy.rename(postgres.data)
            postgres.start()
        elif way == "in-place":  # No connection is lost.
            restore = "--single-transaction", "--set=ON_ERROR_STOP=1", fleet.database
            postgres.run("psql", *restore, input=dump)
        elif way == "dump":
            postgres.sql(f"DROP DATABASE {fleet.database} WITH (FORCE)")
            postgres.run(
                "psql", "--single-transaction", postgres.create(fleet.database), input=dump
            )
        else:
            machine.join(postgres.url(postgres.create()))
        gap = machine.wait(cursor)
        assert (gap["status"], gap["gap_reason"]) == ("gap", "store_reset")
        machine.send("hub:x", "anew")
        assert [each["body"] for each in machine.wait(gap["cursor"])["events"]] == ["anew"]
        machine.sync()
        shown = machine.call("show", hub=True, session=worker.id)["messages"]
        assert [each["text"] for each in shown[1::2]] == ["Kept.", "Later."]


def test_what_is_sent_again_after_a_reset_is_no_news(fleet):
    lead, build = fleet.joined("lead"), fleet.joined("build")
    worker = ClaudeActor(build).turn("Old.").turn("Older news.")
    cursor, other = (
        lead.cursor(build.named(worker), until=["turn_end"]),
        fleet.postgres.url(fleet.postgres.create()),
    )
    lead.join(other)
    first = lead.wait(cursor)
    build.join(other)
    second = lead.wait(first["cursor"])
    assert first["gap_reason"] == second["gap_reason"] == "store_reset"
    worker.turn("New.")
    assert [each["excerpt"] for each in lead.wait(second["cursor"])["events"]] == ["New."]


def test_a_quiet_session_in_a_container_is_followed_and_not_sent_again_and_again(fleet):
    machine = fleet.machine("a")
    worker = ClaudeActor(machine).launch(pidDomain="linux::pid:[1]").turn()
    os.utime(worker.path, (long_ago := time.time() - 600, long_ago))
    machine.join(fleet.url)
    machine.sync()
    assert fleet.sql("SELECT is_live, rested_at FROM followings") == [(True, None)]


def test_any_daemon_expires_old_events(fleet):
    first, second = fleet.joined("first"), fleet.joined("second")
    behind, quiet = (second.cursor(channels=[name]) for name in ("hub:busy", "hub:quiet"))
    first.send("hub:busy", "old", "key")
    level = second.wait(behind)["cursor"]
    first.kill_daemon()
    second.kill_daemon()
    fleet.sql("UPDATE events SET stored_at = now() - interval '7 days 1 minute'")
    second.json("signal", "hub:busy", "young", env=NO_DAEMON)
    second.start_daemon()
    until(lambda: fleet.sql("SELECT event->>'body' FROM events") == [("young",)], "the expiry")
    expired = second.look(behind)
    assert expired["status"] == "cursor_expired"
    for cursor in (expired["cursor"], level):
        assert [each["body"] for each in second.look(cursor)["events"]] == ["young"]
    assert second.look(quiet)["status"] == "waiting"
    assert not second.send("hub:busy", "the key is free again", "key")["duplicate"]
