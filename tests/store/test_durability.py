import random
import resource
import sqlite3
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import count

import psutil
from harness import McpClient, until
from harness.conditions import NO_DAEMON, forbidden, obey_permissions

from watchd.client.clients import Client
from watchd.settings.paths import Home

SENDERS, KILLS = 8, 5

# Spills a change into the file, and dies before the commit.
DIE_MID_COMMIT = """
import os, sqlite3, sys
store = sqlite3.connect(sys.argv[1], isolation_level=None)
store.executescript('''PRAGMA cache_size=1; BEGIN;
    INSERT INTO signals VALUES (NULL, 'id', 'a', 'key', hex(zeroblob(99999)), NULL, 0)''')
os._exit(0)
"""


def no_fallback():
    raise AssertionError("The sender gave up on the daemon")


def test_no_acknowledged_signal_is_lost_doubled_or_reordered_by_sigkill(box, engine):
    cursor, quiet = engine.arm(channels=["busy"]), engine.arm(channels=["quiet"])
    follower, blocked = box.start("wait", cursor, "--follow"), box.start("wait", quiet)
    mcp = McpClient(box)
    blocked_call = mcp.begin("wait_for_session", cursor=quiet, max_wait_seconds=600)
    until(lambda: box.daemon_status().get("waits") == 3, "three blocked waits")
    acknowledged = [[] for _ in range(SENDERS)]
    enough = threading.Event()

    def keep_sending(sender):
        with Client(Home(box.state), engine.caller) as client:
            client.engine = no_fallback
            for number in count():
                if enough.is_set():
                    return
                body = f"{sender}:{number}"
                key = body if sender % 2 else None
                receipt = client.signal("busy", body, key=key)
                assert not receipt["duplicate"]
                acknowledged[sender].append((receipt["signal_id"], body))

    def await_more_from_each(more):
        goals = [len(each) + more for each in acknowledged]
        until(
            lambda: all(len(a) >= goal for a, goal in zip(acknowledged, goals, strict=True)),
            "sends",
        )

    with ThreadPoolExecutor(SENDERS) as pool:
        senders = pool.map(keep_sending, range(SENDERS))
        try:
            for more in random.Random(1).sample(range(2, 12), KILLS):
                await_more_from_each(more)
                box.kill_daemon()
            await_more_from_each(2)
        finally:
            enough.set()
            list(senders)

    stored = engine.drain(cursor)[0]
    for sender, sent in enumerate(acknowledged):
        own = [event for event in stored if event["body"].startswith(f"{sender}:")]
        assert [(event["signal_id"], event["body"]) for event in own] == sent
    followed = []
    while len(followed) < len(stored):
        followed += follower.result()["events"]
    assert followed == stored

    box.json("signal", "quiet", "at last")
    assert blocked.result()["events"] == mcp.outcome(blocked_call)["events"] != []


def test_sends_that_bypass_the_daemon_race_for_a_new_store_and_wake_its_waiters(box, engine):
    box.state.mkdir()
    with forbidden([box.state]):
        cursor = box.arm("--channel", "a", preexec_fn=obey_permissions)
    follower = box.start("wait", cursor, "--follow")
    box.await_waits(1)
    assert not (box.state / "signals").exists()

    senders = [box.start("signal", "a", number, env=NO_DAEMON) for number in range(6)]
    sent = {sender.result()["signal_id"] for sender in senders}
    followed = []
    while len(followed) < len(sent):
        followed += [event["signal_id"] for event in follower.result()["events"]]
    assert sorted(followed) == sorted(sent)


def test_a_send_waits_for_another_process_s_lock(box, engine):
    cursor = engine.arm(channels=["a"])
    with closing(sqlite3.connect(box.state / "signals/signals.db")) as rival:
        rival.execute("BEGIN IMMEDIATE")
        with ThreadPoolExecutor() as pool:
            sending = pool.submit(engine.call, "signal", channel="a", body="patient")
            until(lambda: engine.local.service.under_way["signal"], "the send")
            assert not rival.execute("SELECT * FROM signals").fetchall()
            rival.rollback()
    assert engine.look(cursor)["events"][0]["signal_id"] == sending.result()["signal_id"]


def test_a_full_disk_refuses_the_send_and_harms_nothing(box, engine):
    cursor = engine.arm(channels=["a"])
    engine.call("signal", channel="a", body="before")
    size = (box.state / "signals/signals.db").stat().st_size

    def fill_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))

    error = box.error("signal", "a", "x" * 16000, env=NO_DAEMON, preexec_fn=fill_disk)
    assert error["error"] == "unavailable"
    assert "disk" in error["message"]
    engine.call("signal", channel="a", body="after")
    assert [event["body"] for event in engine.drain(cursor)[0]] == ["before", "after"]


def test_a_sandboxed_wait_outlasts_a_commit_that_was_cut_short(box, engine):
    cursor = engine.arm(channels=["a"])
    store = box.state / "signals/signals.db"
    subprocess.run([sys.executable, "-c", DIE_MID_COMMIT, store], check=True, env={})
    with forbidden([box.state, *box.state.rglob("*")]):
        waiter = box.start("wait", cursor, preexec_fn=obey_permissions)
        until(
            lambda: not waiter.running or psutil.Process(waiter.pid).num_threads() >= 4,
            "a read of the store",
        )
    engine.call("signal", channel="a", body="mended")
    assert [event["body"] for event in waiter.result()["events"]] == ["mended"]
