"""A full disk, a damaged file, and a home that cannot be written."""

import random
import resource
import shutil
from contextlib import closing

import apsw
import pytest
from harness import ClaudeActor
from harness.conditions import NO_DAEMON, forbidden, obey_permissions
from index.asking import entitle, found, ids, ran, refusal, snippets, texts

from watchd.errors import ReadOnly
from watchd.index.storage.database import IndexDatabase

PAGE, LEAF = 8192, 13
SAID = [f"walrus {number} " + "filler " * 150 for number in range(60)]


def talkative(box):
    claude = ClaudeActor(box)
    for text in SAID:
        claude.turn(text, "Ask.")
    return claude


def closed_index(box, engine):
    engine.call("sync")
    engine.local.service.indexer.database.checkpoint()
    engine.restart()
    return box.state / "index/index.db"


def replies(engine, agent):
    return [text for text in texts(engine, agent.id) if text != "Ask."]


def spoil_pages(data):
    """Those with the first messages of each session."""
    data, noise = bytearray(data), random.Random(1)
    for at in range(0, len(data), PAGE):
        if data[at] == LEAF and b"walrus 0 filler" in data[at : at + PAGE]:
            data[at : at + PAGE] = noise.randbytes(PAGE)
    return bytes(data)


DAMAGES = {
    "middle": spoil_pages,
    "header": lambda data: bytes(100) + data[100:],
    "truncation": lambda data: data[: len(data) - 3 * PAGE - 100],
}


@pytest.mark.parametrize("damage", DAMAGES)
def test_a_damaged_index_is_set_aside_and_salvaged(box, engine, damage):
    gone = talkative(box)
    engine.call("sync")
    present = talkative(box)
    gone.path.unlink()
    path = closed_index(box, engine)
    path.write_bytes(damaged := DAMAGES[damage](path.read_bytes()))

    cursor = engine.arm(present.id, until=["turn_end"], channels=["news"])
    engine.call("signal", channel="news", body="Unharmed.")
    assert engine.wait(cursor)["events"][0]["body"] == "Unharmed."
    result = engine.call("search", query="filler", mode="substring")

    assert sorted(ids(result)) == sorted([gone.id, present.id])
    [aside] = box.state.glob("index/damaged-*/index.db")
    assert aside.read_bytes() == damaged
    assert f"set aside as {aside}" in result["warnings"][0]
    assert replies(engine, present) == SAID
    kept = replies(engine, gone)
    assert kept == [text for text in SAID if text in kept]
    assert len(kept) >= 45
    shown = engine.call("show", session=gone.id)
    assert shown["session"]["message_count"] == shown["total"]
    assert str(aside.parent) in engine.call("prune", matching="ask", remove=True)["warnings"][0]


def test_no_one_bad_page_loses_more_than_its_own_messages(box, engine):
    gone = [talkative(box), ClaudeActor(box).turn("walrus " + "long " * 4000, "Ask.")]
    engine.call("sync")
    said = [replies(engine, each) for each in gone]
    for each in gone:
        each.path.unlink()
    whole = (path := closed_index(box, engine)).read_bytes()
    with closing(apsw.Connection(str(path))) as db:
        sql = "SELECT rootpage FROM sqlite_master WHERE tbl_name IN ('sources', 'prose')"
        roots = [number for (number,) in db.execute(sql)]

    for number in (1, *roots):
        shutil.rmtree(path.parent)
        path.parent.mkdir()
        path.write_bytes(whole[: (number - 1) * PAGE] + b"\xff" * PAGE + whole[number * PAGE :])
        assert "set aside" in engine.call("sync", force=True)["warnings"][0]
        assert [replies(engine, each) for each in gone] == said
        assert sorted(found(engine, "walrus")) == sorted(each.id for each in gone)
        engine.restart()


def test_a_clean_stop_leaves_the_index_whole_in_its_main_file(box, engine, claude):
    claude.turn("walrus")
    box.run("sync")
    claude.path.unlink()
    box.run("sync")
    box.run("daemon", "stop")
    (box.state / "index/index.db-wal").unlink()
    assert found(engine, "walrus") == [claude.id]


def test_a_file_with_nothing_to_salvage_is_rebuilt(box, engine, claude):
    claude.turn("walrus")
    closed_index(box, engine).write_text("not a database " * 1000)
    assert engine.call("sync", force=True)["sessions"] == 1
    assert len(list(box.state.glob("index/damaged-*"))) == 1


def test_a_garbled_row_that_sqlite_reads_without_complaint_is_damage_too(box, engine, claude):
    claude.turn("walrus")
    data = bytearray((path := closed_index(box, engine)).read_bytes())
    with closing(apsw.Connection(str(path))) as db:
        end_of_meta = (
            PAGE * db.execute("SELECT rootpage FROM sqlite_master WHERE name = 'meta'").get
        )
    data[end_of_meta - 60 : end_of_meta] = bytes(60)
    path.write_bytes(data)
    claude.turn("heron")
    assert "set aside" in engine.call("sync")["warnings"][0]
    assert found(engine, "heron") == [claude.id]


def test_a_full_disk_is_named_and_stops_no_search_wait_or_signal(box, engine, claude, monkeypatch):
    claude.turn("heron")
    closed_index(box, engine)
    open_writer = IndexDatabase._open_writer

    def with_no_room(files):
        db = open_writer(files)
        db.pragma("max_page_count", 1)
        return db

    monkeypatch.setattr(IndexDatabase, "_open_writer", with_no_room)
    late, cursor = talkative(box), engine.arm(claude.id, until=["turn_end"], channels=["news"])

    assert "is full" in refusal(engine, "sync")["message"]
    result = engine.call("search", query="walrus")
    assert (ids(result), "is full" in result["warnings"][0]) == ([late.id], True)
    engine.call("signal", channel="news", body="Unharmed.")
    claude.turn()
    assert len(engine.drain(cursor)[0]) == 2

    monkeypatch.setattr(IndexDatabase, "_open_writer", open_writer)
    assert engine.call("sync")["sessions"] == 2
    assert list(box.state.glob("index/damaged-*")) == []


def test_a_write_that_the_system_refuses_is_explained_and_harms_nothing(box, engine, claude):
    claude.turn("heron")
    closed_index(box, engine)
    talkative(box)

    def fill_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (40_000, 40_000))

    error = box.error("sync", env=NO_DAEMON, preexec_fn=fill_disk)
    assert (error["error"], "disk" in error["message"]) == ("unavailable", True)
    assert engine.call("sync")["sessions"] == 2


def test_an_index_that_a_newer_version_wrote_is_read_and_left_alone(box, engine, claude):
    claude.turn("walrus one")
    db = apsw.Connection(str(closed_index(box, engine)))
    db.execute("UPDATE meta SET oldest_writer = 99")
    db.close()
    claude.turn("walrus two")
    assert "Upgrade" in refusal(engine, "sync")["message"]
    assert snippets(engine, "walrus") == ["walrus one", "walrus two"]


@pytest.mark.parametrize("index", ["none", "closed", "open in a daemon", "damaged"])
def test_where_nothing_can_be_written_a_search_is_still_up_to_date(box, engine, claude, index):
    ran(claude, "ls", "walrus early")
    if index == "open in a daemon":
        box.state.mkdir()
        (box.state / "config.toml").write_text("[index]\nbackground = false\n")
        box.run("sync")
    elif index != "none":
        path = closed_index(box, engine)
        if index == "damaged":
            path.write_bytes(bytes(100) + path.read_bytes()[100:])
    claude.turn("walrus late")

    with forbidden([box.home, *filter(lambda p: p.exists(), [box.state]), *box.state.rglob("*")]):
        result = box.json("search", "walrus", "--json", preexec_fn=obey_permissions)

    [session] = result["sessions"]
    assert [each["snippet"] for each in session["matches"]] == ["walrus late", "walrus early"]
    assert ("is damaged" in result.get("incomplete", "")) == (index == "damaged")


@pytest.fixture
def confine(monkeypatch):
    def refuse(_):
        raise ReadOnly("A sandbox.")

    return lambda: monkeypatch.setattr(IndexDatabase, "write_lock", refuse)


def test_the_layer_in_memory_hides_what_it_replaces(box, engine, claude, codex, confine):
    entitle(claude.turn("walrus one"), "walrus old title")
    ran(codex.turn("walrus said"), "ls", "walrus seen")
    (notes := box.cwd / "CLAUDE.md").write_text("walrus old note")
    engine.call("sync")
    confine()
    entitle(claude.turn("walrus two"), "walrus new title")
    codex.path.unlink()
    notes.write_text("walrus newer note")

    expected = ["new title", "newer note", "one", "said", "two"]
    for mode in ("words", "substring"):
        assert snippets(engine, "walrus", mode=mode) == [f"walrus {each}" for each in expected]
    assert refusal(engine, "sync")["error"] == "read_only"


def test_the_layer_in_memory_can_replace_over_a_thousand_rows(box, engine, confine, monkeypatch):
    monkeypatch.setattr("watchd.index.access.OVERLAY_SECONDS", 120)  # A busy machine takes long.
    agents = [ClaudeActor(box) for _ in range(1010)]
    for claude in agents:
        entitle(claude, "old")
    engine.call("sync")
    confine()
    for claude in agents:
        entitle(claude, "new")
    assert found(engine, "old") == []
