"""Three machines and PostgreSQL on loopback: from an append on one to the wake on another."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from itertools import chain, islice

import psutil
import psycopg
from harness import CodexActor
from harness.fleet import Fleet
from harness.postgres import Postgres, Wire

from benchmarks.measuring import AGENTS, Figure, at_work, percentile, ratio, wake_times
from watchd.client.connection import Connection
from watchd.settings.paths import Home

TURNS = 300
#: Each waits for its acknowledgement, so it takes many to fill the batches.
SENDERS = (64, 192)
SECONDS = 20
LISTENERS = 50


def measure(box):
    postgres = box.enter_context(Postgres())
    fleet = box.enter_context(Fleet(postgres))
    machines = lead, build, _ = [fleet.joined(name) for name in ("lead", "build", "cloud")]
    for kind in AGENTS:
        worker = at_work(kind(build))
        times = list(islice(wake_times(lead, worker, build.named(worker)), TURNS))
        lead.await_waits(0)
        yield Figure(f"{kind.provider}, p50", percentile(times, 50), 25, "ms")
        yield Figure(f"{kind.provider}, p99", percentile(times, 99), 100, "ms")
    for senders in SENDERS:
        yield from _flood(fleet, machines, senders)
    yield from _cost_of_listeners(fleet, lead, build)
    yield from _while_away(fleet)


def _flood(fleet, machines, senders):
    """Each machine reads all that the next one sends."""
    size = _event_bytes(fleet)
    cursors = [machine.cursor(channels=[f"hub:flood-{machine.name}"]) for machine in machines]
    spent, ends_at = _database_seconds(fleet.postgres), time.monotonic() + SECONDS

    def send(number):
        machine, ids = machines[number % len(machines)], []
        params = {"channel": f"hub:flood-{machine.name}", "body": "x" * 100}
        with closing(Connection(Home(machine.state))) as connection:
            while time.monotonic() < ends_at:
                ids.append(
                    connection.call({"home": str(machine.home)}, "signal", params)["signal_id"]
                )
        return ids

    def watch(machine, cursor):
        ids, read_at = [], ends_at
        while (result := machine.wait(cursor, 1))["events"] or time.monotonic() < ends_at:
            ids += [each["signal_id"] for each in result["events"]]
            cursor, read_at = result["cursor"], time.monotonic()
        return ids, read_at

    with ThreadPoolExecutor(senders + len(machines)) as pool:
        watchers = pool.map(watch, machines, cursors[1:] + cursors[:1])
        sent = [each for ids in pool.map(send, range(senders)) for each in ids]
        seen, read_at = zip(*watchers, strict=True)
    assert sorted(chain(*seen)) == sorted(sent)
    lag = max(0, max(read_at) - ends_at)
    note = f"the last was read {lag:.1f} s after the last send"
    rate = len(sent) / (SECONDS + lag)
    yield Figure(
        f"signals sent and read, from {senders} senders", rate, 1000, "/s", note, is_floor=True
    )
    spent = _database_seconds(fleet.postgres) - spent
    yield Figure("the database's CPU for each", spent * 1000 / len(sent), None, "ms")
    yield Figure("its disk for each", (_event_bytes(fleet) - size) / len(sent), None, "B")
    [(used,)] = fleet.sql("SELECT count(*) FROM pg_stat_activity WHERE usename = 'ccwatch'")
    yield Figure("connections of each busy machine", used / len(machines), None, "")


def _cost_of_listeners(fleet, lead, build):
    """Every machine hears every nudge. Bare connections stand in for more machines."""

    def cost():
        worker = at_work(CodexActor(build))
        turns = wake_times(lead, worker, build.named(worker))
        next(turns)
        began = _database_seconds(fleet.postgres)
        list(islice(turns, TURNS))
        spent = _database_seconds(fleet.postgres) - began
        turns.close()
        lead.await_waits(0)
        return spent * 1000 / TURNS

    alone = cost()
    with ExitStack() as stack:
        for _ in range(LISTENERS):
            listener = stack.enter_context(psycopg.connect(fleet.url, autocommit=True))
            listener.execute("LISTEN ccwatch")
        crowded = cost()
    yield Figure("the database's CPU for a watched turn", alone, None, "ms")
    yield Figure("and for each further machine", (crowded - alone) / LISTENERS, None, "ms")


def _while_away(fleet):
    wire = fleet.enter_context(Wire(fleet.postgres.port))
    away, alone = fleet.joined("away", port=wire.port), fleet.machine("alone")
    wire.cut()
    waits = [wake_times(each, at_work(CodexActor(each))) for each in (away, alone)]
    times = zip(*islice(zip(*waits, strict=True), 2 * TURNS), strict=True)
    yield ratio("a local wake with the hub silent, to no hub", *times, 1.1)


def _database_seconds(postgres):
    server = psutil.Process(postgres.process.pid)
    total = sum(server.cpu_times()[:4])
    for child in server.children():
        with suppress(psutil.NoSuchProcess):
            total += sum(child.cpu_times()[:2])
    return total


def _event_bytes(fleet):
    return fleet.sql("SELECT pg_total_relation_size('events')")[0][0]
