import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from watchd.errors import IdempotencyConflict, InvalidArgument, Unavailable


def bodies(engine, cursor):
    return [event["body"] for event in engine.drain(cursor)[0]]


def test_every_watcher_gets_each_signal_of_its_channel_in_order(engine):
    engine.call("signal", channel="a", body="before")
    first, second = engine.arm(channels=["a"]), engine.arm(channels=["a"])
    sent = [str(number) for number in range(60)]
    for body in sent:
        engine.call("signal", channel="a", body=body)
    engine.call("signal", channel="b", body="elsewhere")

    assert len(engine.look(first)["events"]) == 50
    assert bodies(engine, first) == bodies(engine, second) == sent
    assert bodies(engine, engine.arm(channels=["a"], since="start")) == ["before", *sent]


def test_a_cursor_replays_the_same_signal_after_a_restart(engine, codex):
    codex.turn()
    cursor = engine.arm(channels=["a"])
    receipt = engine.call("signal", channel="a", body="hello", env=codex.env)
    before = engine.look(cursor)
    engine.restart()

    [event] = before["events"]
    assert engine.look(cursor) == before
    assert (event["kind"], event["channel"], event["body"]) == ("signal", "a", "hello")
    assert (event["signal_id"], event["from_session_id"]) == (receipt["signal_id"], codex.id)


def test_the_same_key_and_body_give_the_first_signal_back(engine):
    cursor = engine.arm(channels=["a"])
    first = engine.call("signal", channel="a", body="x", key="k")
    engine.restart()

    assert first["duplicate"] is False
    assert engine.call("signal", channel="a", body="x", key="k") == first | {"duplicate": True}
    assert engine.call("signal", channel="b", body="x", key="k")["duplicate"] is False
    with pytest.raises(IdempotencyConflict, match="use a new key"):
        engine.call("signal", channel="a", body="y", key="k")
    assert bodies(engine, cursor) == ["x"]


@pytest.mark.parametrize("key", [None, "k"])
def test_one_send_that_is_repeated_posts_once_and_answers_the_same(engine, key):
    cursor = engine.arm(channels=["a"])
    first = engine.call("signal", channel="a", body="x", key=key, attempt="one")
    engine.restart()

    assert engine.call("signal", channel="a", body="x", key=key, attempt="one") == first
    assert bodies(engine, cursor) == ["x"]


def test_equal_sends_without_a_key_are_two_signals(engine):
    cursor = engine.arm(channels=["a"])
    receipts = [engine.call("signal", channel="a", body="x") for _ in range(2)]
    assert len({receipt["signal_id"] for receipt in receipts}) == 2
    assert bodies(engine, cursor) == ["x", "x"]


def test_of_sends_that_race_with_one_key_exactly_one_posts(engine):
    def send(number):
        try:
            return engine.call("signal", channel="a", body=str(number % 2), key="k")["duplicate"]
        except IdempotencyConflict:
            return "conflict"

    cursor = engine.arm(channels=["a"])
    with ThreadPoolExecutor(16) as pool:
        outcomes = list(pool.map(send, range(16)))
    assert [outcomes.count(each) for each in (False, True, "conflict")] == [1, 7, 8]
    assert len(bodies(engine, cursor)) == 1


def test_the_limits_themselves_are_allowed(engine):
    channel, body = "é" * 200, "é" * 8192
    cursor = engine.arm(channels=[channel])
    engine.call("signal", channel=channel, body=body, key="k" * 200)
    assert bodies(engine, cursor) == [body]


@pytest.mark.parametrize(
    "wrong",
    [
        {"body": "x" * 16385},
        {"body": "\udcff"},
        {"channel": ""},
        {"channel": "c" * 201},
        {"channel": "hub:c"},
        {"key": ""},
        {"key": "k" * 201},
    ],
)
def test_a_send_past_a_limit_stores_nothing(box, engine, wrong):
    with pytest.raises(InvalidArgument):
        engine.call("signal", **{"channel": "c", "body": "x"} | wrong)
    assert not (box.state / "signals").exists()


def test_a_store_that_a_newer_version_has_barred_is_still_read(box, engine):
    cursor = engine.arm(channels=["a"])
    engine.call("signal", channel="a", body="kept")
    with closing(sqlite3.connect(box.state / "signals/signals.db")) as store:
        store.executescript("PRAGMA user_version=99; UPDATE meta SET oldest_writer = 99")

    with pytest.raises(Unavailable, match="Upgrade"):
        engine.call("signal", channel="a", body="refused")
    assert bodies(engine, cursor) == ["kept"]
