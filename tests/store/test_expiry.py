import shutil
import sqlite3
import time
from contextlib import closing

import pytest
from harness.conditions import NO_DAEMON, forbidden, obey_permissions
from providers.reading import bytes_read

from watchd.errors import Unavailable

DAY = 86400


def change(path, sql, *values):
    with closing(sqlite3.connect(path)) as store, store:
        store.execute(sql, values)


@pytest.fixture
def store(box):
    return box.state / "signals" / "signals.db"


@pytest.fixture
def send(engine, store):
    def send(channel, body, days_ago=0, **options):
        receipt = engine.call("signal", channel=channel, body=body, **options)
        at = time.time() - days_ago * DAY
        change(store, "UPDATE signals SET at = ? WHERE id = ?", at, receipt["signal_id"])
        return receipt

    return send


def prune(engine):
    engine.local.portal.call(engine.local.service.prune)


def bodies(result):
    return [event["body"] for event in result["events"]]


def test_the_daemon_prunes_and_a_cursor_that_missed_signals_expires(box, engine, send):
    cursor = engine.arm(channels=["a"])
    send("a", "too old", days_ago=7.01)
    send("a", "kept", days_ago=6.99)
    box.run("daemon", "start")

    expired = box.json("wait", cursor, "--timeout", "0", code=3)
    assert (expired["status"], expired["events"]) == ("cursor_expired", [])
    assert bodies(engine.look(expired["cursor"])) == ["kept"]


def test_pruning_spares_cursors_that_missed_nothing(engine, send):
    quiet, busy = engine.arm(channels=["quiet"]), engine.arm(channels=["busy"])
    send("busy", "read in time", days_ago=8)
    busy = engine.look(busy)["cursor"]
    prune(engine)
    from_start = engine.arm(channels=["busy"], since="start")

    assert {engine.look(each)["status"] for each in (quiet, busy, from_start)} == {"waiting"}
    send("busy", "new")
    assert bodies(engine.look(busy)) == bodies(engine.look(from_start)) == ["new"]


def test_a_key_is_free_again_once_its_signal_is_pruned(engine, send):
    first = send("a", "x", days_ago=8, key="k")
    prune(engine)
    second = send("a", "y", key="k")
    assert not second["duplicate"]
    assert second["signal_id"] != first["signal_id"]


def test_a_clock_that_stepped_back_costs_no_young_signal(engine, send):
    cursor = engine.arm(channels=["a"])
    send("a", "young")
    send("a", "stamped in the past", days_ago=400)
    prune(engine)
    assert bodies(engine.look(cursor)) == ["young", "stamped in the past"]


def test_a_signal_stamped_in_the_future_keeps_only_its_own_channel(engine, send, monkeypatch):
    monkeypatch.setattr("watchd.store.signals._PRUNED_AT_ONCE", 1)
    own, other = engine.arm(channels=["own"]), engine.arm(channels=["other"])
    send("own", "stamped in the future", days_ago=-400)
    for channel in ("own", "other", "other"):
        send(channel, "old", days_ago=8)
    prune(engine)

    assert bodies(engine.look(own)) == ["stamped in the future", "old"]
    expired = engine.look(other)
    assert expired["status"] == "cursor_expired"
    assert engine.look(expired["cursor"])["status"] == "waiting"


def test_pruning_reads_no_more_of_the_store_than_it_removes(engine, store, send):
    send("a", "old", days_ago=8)
    fill = """WITH numbers(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < 50000)
              INSERT INTO signals (id, channel, key, body, at)
              SELECT n, 'a', n, n || printf('%200s', ''), iif(n < 2500, 0, ?) FROM numbers"""
    change(store, fill, time.time())

    at_first = bytes_read()
    prune(engine)
    assert bytes_read() - at_first < store.stat().st_size / 4
    assert int(bodies(engine.look(engine.arm(channels=["a"], since="start")))[0]) == 2500


def test_a_recreated_store_is_a_gap_even_if_it_has_grown_past_the_cursor(engine, store, send):
    send("a", "old")
    cursor = engine.arm(channels=["a"])
    shutil.rmtree(store.parent)
    send("a", "one")
    send("a", "two")

    gap = engine.look(cursor)
    assert (gap["status"], gap["gap_reason"], gap["gap_target"]) == ("gap", "store_reset", "a")
    send("a", "three")
    assert bodies(engine.look(gap["cursor"])) == ["three"]


def test_a_store_restored_from_before_the_cursor_is_a_gap(engine, store, send):
    send("a", "one")
    backup = shutil.copy(store, store.with_name("backup"))
    send("a", "two")
    cursor = engine.arm(channels=["a"])
    backup.replace(store)
    assert engine.look(cursor)["gap_reason"] == "store_reset"


@pytest.mark.parametrize("cursor_lies", ["before the backup", "after it"])
def test_a_restored_store_is_a_gap_after_it_has_grown_again(engine, store, send, cursor_lies):
    send("a", "one")
    cursor, backup = engine.arm(channels=["a"]), store.read_bytes()
    send("a", "two")
    if cursor_lies == "after it":
        cursor = engine.arm(channels=["a"])
    engine.restart()
    store.write_bytes(backup)
    send("a", "three")
    send("a", "four")

    gap = engine.look(cursor)
    assert (gap["gap_reason"], gap["events"]) == ("store_reset", [])
    send("a", "five")
    assert bodies(engine.look(gap["cursor"])) == ["five"]


@pytest.mark.parametrize("has_grown", [False, True])
@pytest.mark.parametrize("cursor_lies", ["before the backup", "after it"])
def test_so_is_a_restored_folder(box, engine, store, send, cursor_lies, has_grown):
    send("a", "one")
    cursor, backup = engine.arm(channels=["a"]), shutil.copytree(store.parent, box.home / "backup")
    send("a", "two")
    if cursor_lies == "after it":
        cursor = engine.arm(channels=["a"])
    engine.restart()
    shutil.copytree(backup, store.parent, dirs_exist_ok=True)
    if has_grown:
        send("b", "three")
        send("a", "four")

    gap = engine.look(cursor)
    assert gap["gap_reason"] == "store_reset"
    send("a", "five")
    assert bodies(engine.look(gap["cursor"])) == ["five"]


def test_a_sandbox_that_writes_only_the_signals_folder_sees_one_gap(box, engine, store, send):
    send("a", "one")
    cursor, backup = engine.arm(channels=["a"]), shutil.copytree(store.parent, box.home / "backup")
    sandboxed = {"env": NO_DAEMON, "preexec_fn": obey_permissions}
    outside = box.state, box.state / "signals-high-water"
    with forbidden(outside):
        box.json("signal", "a", "lost", **sandboxed)
    engine.arm(channels=["other"])  # Any use of the store from outside notes how far it has come.
    shutil.copytree(backup, store.parent, dirs_exist_ok=True)

    with forbidden(outside):
        gap = box.json("wait", cursor, "--timeout", "0", code=3, **sandboxed)
        box.json("signal", "a", "next", **sandboxed)
    assert bodies(engine.look(gap["cursor"])) == ["next"]


@pytest.mark.parametrize("moved_by", ["arming", "a signal"])
def test_a_cursor_tells_a_restore_of_the_whole_state_folder(box, engine, send, moved_by):
    send("a", "one")
    cursor, backup = engine.arm(channels=["a"]), shutil.copytree(box.state, box.home / "backup")
    send("a", "two")
    cursor = engine.arm(channels=["a"]) if moved_by == "arming" else engine.look(cursor)["cursor"]
    engine.restart()
    shutil.copytree(backup, box.state, dirs_exist_ok=True)
    send("b", "three")
    send("a", "four")
    assert engine.look(cursor)["gap_reason"] == "store_reset"


def test_a_restore_is_one_gap_and_none_for_a_cursor_armed_since(engine, store, send):
    send("a", "one")
    backup = store.read_bytes()
    for cursor_of in (lambda old: engine.look(old)["cursor"], lambda _: engine.arm(channels=["a"])):
        send("a", "lost")
        old = engine.arm(channels=["a"])
        engine.restart()
        store.write_bytes(backup)
        cursor = cursor_of(old)
        send("a", "next")
        assert bodies(engine.look(cursor)) == ["next"]


def test_deleting_the_store_ends_a_blocked_wait_with_a_gap(box, engine, store, send):
    waiter = box.start("wait", engine.arm(channels=["a"]))
    box.await_waits(1)
    shutil.rmtree(store.parent)

    gap = waiter.result()
    assert (waiter.code(), gap["gap_reason"]) == (3, "store_reset")
    send("a", "afresh")
    assert bodies(engine.look(gap["cursor"])) == ["afresh"]


def test_a_damaged_store_is_an_error_and_not_silence(engine, store):
    cursor = engine.arm(channels=["a"])
    store.write_bytes(b"not a database" * 100)
    with pytest.raises(Unavailable, match="Move it aside"):
        engine.look(cursor)


def test_a_long_cursor_is_a_handle_kept_30_days_from_its_last_use(box, engine, send):
    def let_pass(days):
        change(box.state / "state.db", "UPDATE handles SET used_at = used_at - ?", days * DAY)
        prune(engine)

    cursor = engine.arm(channels=[f"channel-{number}" for number in range(100)])
    assert len(cursor) <= 200
    send("channel-99", "last")
    engine.restart()
    for _ in range(2):
        let_pass(29)
        assert bodies(engine.look(cursor)) == ["last"]

    let_pass(31)
    expired = engine.look(cursor)
    assert expired["status"] == "cursor_expired"
    assert "cursor" not in expired
    assert "Arm a new watch" in expired["message"]
