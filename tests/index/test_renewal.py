"""An index that older decoders built takes in what today's find, and keeps its sequences."""

import sqlite3
from contextlib import closing, contextmanager

import pytest
from harness.engine import Engine
from index.asking import compact, found, page, ran
from index.test_kept import numbered, shown
from release.kept import Kept

from watchd.errors import ReadOnly
from watchd.model import Message, Prompt
from watchd.providers.kit.decoding import READING, Decoder


@pytest.fixture
def older(monkeypatch, engine):
    """Within it, decoders miss `new` messages, and take `noise` and `relayed` for prompts."""
    feed = Decoder.feed

    def as_before(entry):
        if isinstance(entry, Message) and entry.text == "relayed":
            return Prompt(entry.id, entry.at, "relayed, with a wrapper")
        return entry

    def without(word, entries):
        return [each for each in entries if word not in getattr(each, "text", "")]

    @contextmanager
    def decoding():
        with monkeypatch.context() as patch:
            patch.setattr(Decoder, "feed", lambda *x: without("new", map(as_before, feed(*x))))
            for module in ("session", "backlog"):
                patch.setattr(f"watchd.index.ingest.{module}.READING", READING - 1)
            yield
        monkeypatch.setattr(Decoder, "feed", lambda *x: without("noise", feed(*x)))
        engine.restart()

    return decoding


@pytest.mark.parametrize("batch_bytes", [4 << 20, 300])
def test_new_messages_take_their_places(engine, agent, older, batch_bytes, monkeypatch):
    monkeypatch.setattr("watchd.providers.kit.readers.jsonl.BATCH_BYTES", batch_bytes)
    agent.turn("One.", "new first").turn("new answer", "Second").turn("relayed", "noise")
    start = ran(agent, "ls", "files").path.read_bytes()
    agent.turn("Lost.", "Last")
    with older():
        engine.call("sync")
        agent.path.write_bytes(start)
        before = numbered(engine, agent.id)

    assert found(engine, "new") == [agent.id]
    assert shown(engine, agent.id) == [
        *("new first", "One.", "Second", "new answer", "relayed"),
        *("Go.", "Done.", "Last*", "Lost.*"),
    ]
    del before[3]
    assert numbered(engine, agent.id) == before | {4: "relayed", 11: "new first", 12: "new answer"}
    assert page(engine, agent.id, around=4, context=0)["messages"][0]["role"] == "assistant"
    assert page(engine, agent.id)["session"]["message_count"] == 9


def test_nothing_new_is_found_in_a_session_that_was_pruned(engine, agent, older):
    agent.turn("One.", "new first").turn("new answer", "Second").turn("new last", "Third")
    with older():
        engine.call("prune", session=agent.id, remove=True)
    agent.skew = 5
    agent.turn("Later.")
    for force in (False, True):
        engine.call("sync", force=force)
        assert shown(engine, agent.id) == ["Go.", "Later."]


def test_recovery_has_what_was_newly_found_before_the_compaction(engine, claude, older):
    claude.turn("new answer", "First")
    compact(claude)
    claude.turn("After.")
    with older():
        engine.call("sync")
    past = engine.call("recover", session=claude.id)
    assert [each["text"] for each in past["messages"]] == ["First", "new answer"]


def test_a_release_s_index_reads_alike_where_it_cannot_be_migrated(monkeypatch):
    def refuse(_):
        raise ReadOnly("A sandbox.")

    def read(engine):
        listed = engine.call("list", limit=100)["sessions"]
        return {
            x["session_id"]: page(engine, x["session_id"], tools=True)["messages"] for x in listed
        }

    with Kept("0.1.0").opened() as (box, _):
        with monkeypatch.context() as patch:
            patch.setattr("watchd.index.storage.database.IndexDatabase.write_lock", refuse)
            in_a_sandbox = read(engine := Engine(box))
        with closing(sqlite3.connect(box.state / "index/index.db")) as db:
            assert db.execute("PRAGMA user_version").fetchone() == (1,)
        engine.restart()
        engine.call("sync", force=True)
        assert read(engine) == in_a_sandbox
    assert any("kept" in message for messages in in_a_sandbox.values() for message in messages)
