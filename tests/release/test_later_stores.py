"""Migrations only add, so this version must go on with a store that a later one has widened."""

import sqlite3
import time
from contextlib import closing

import pytest
from harness.conditions import widen
from index.asking import ran, snippets

from watchd.settings.paths import Home
from watchd.store.signals import KEEP_SECONDS, SignalStore


def test_columns_that_a_later_version_adds_to_the_state_change_nothing(box, engine, claude):
    claude.turn()

    def use(label):
        engine.call("anchor_new", label=label, session=claude.id)
        engine.call("bookmark_save", session=claude.id, tags=[label])
        root = box.home / label
        channels = [f"{label}-{number}" * 10 for number in range(10)]  # So it needs a handle.
        cursor = engine.arm(channels=channels, name=label, env={"CODEX_HOME": str(root)})
        assert engine.look(cursor)["status"] == "waiting"

    use("earlier")
    widen(box.state / "state.db")
    engine.restart()
    use("later")

    labels = ["later", "earlier"]
    assert [each["label"] for each in engine.call("anchor_list")["anchors"]] == labels
    assert engine.call("bookmark_show", session=claude.id)["tags"] == labels[::-1]
    assert [each["name"] for each in engine.call("wait_list")["watches"]] == labels
    with closing(sqlite3.connect(box.state / "state.db")) as store:
        for table in ("handles", "roots"):
            assert store.execute(f"SELECT count(*) FROM {table}").fetchone() == (2,)


def test_columns_that_a_later_version_adds_to_the_signals_change_nothing(box, engine):
    cursor = engine.arm(channels=["news"])
    engine.call("signal", channel="news", body="earlier")
    widen(Home(box.state).signals_db)
    engine.call("signal", channel="news", body="later")
    assert [each["body"] for each in engine.look(cursor)["events"]] == ["earlier", "later"]

    signals = SignalStore(Home(box.state))
    engine.local.portal.call(signals.prune, time.time() + KEEP_SECONDS + 1)
    engine.local.portal.call(signals.database.close)
    assert engine.look(cursor)["status"] == "cursor_expired"


@pytest.mark.parametrize("oldest_writer", [1, 99], ids=["may write", "may only read"])
def test_columns_that_a_later_version_adds_to_the_index_change_nothing(
    box, engine, claude, oldest_writer
):
    claude.turn("walrus one")
    engine.call("sync")
    engine.restart()
    widen(box.state / "index/index.db", f"UPDATE meta SET oldest_writer = {oldest_writer}")

    ran(claude.turn("walrus two"), "ls", "walrus three")
    assert snippets(engine, "walrus") == ["walrus one", "walrus three", "walrus two"]
