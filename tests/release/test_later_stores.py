"""Migrations only add, so this version must go on with a store that a later one has widened."""

import sqlite3
from contextlib import closing


def test_columns_that_a_later_version_adds_to_the_state_change_nothing(box, engine, claude):
    claude.turn()

    def use(label):
        engine.call("new_anchor", label=label, session=claude.id)
        engine.call("save_bookmark", session=claude.id, tags=[label])
        root = box.home / label
        channels = [f"{label}-{number}" * 10 for number in range(10)]  # So it needs a handle.
        cursor = engine.arm(channels=channels, name=label, env={"CODEX_HOME": str(root)})
        assert engine.look(cursor)["status"] == "waiting"

    use("earlier")
    with closing(sqlite3.connect(box.state / "state.db")) as store:
        names = store.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall()
        for (table,) in names:
            store.execute(f"ALTER TABLE {table} ADD COLUMN novelty TEXT")
    engine.restart()
    use("later")

    labels = ["later", "earlier"]
    assert [each["label"] for each in engine.call("anchors")["anchors"]] == labels
    assert engine.call("bookmark", session=claude.id)["tags"] == labels[::-1]
    assert [each["name"] for each in engine.call("watches")["watches"]] == labels
    with closing(sqlite3.connect(box.state / "state.db")) as store:
        for table in ("handles", "roots"):
            assert store.execute(f"SELECT count(*) FROM {table}").fetchone() == (2,)
