"""A secret that is blanked out in place goes without `sync --force`, whatever else happens."""

import shutil

import pytest
from harness import ClaudeActor
from harness.opencode import OpenCodeStore
from index.asking import found, page, ran, snippets
from index.test_kept import in_the_files
from index.test_roles import oversized
from providers.recorded import RECORDINGS
from providers.test_antigravity import FULL, Conversation, ask, say
from tail.files import overwrite, pad


@pytest.fixture(params=[False, True], ids=["one process", "two"])
def then(request, engine):
    return engine.restart if request.param else lambda: None


def test_an_edit_that_is_followed_by_an_append(box, engine, agent, then):
    pad(agent, 40_000)
    agent.turn("zqxsecret said").turn()
    engine.call("sync")
    then()
    agent.path.write_bytes(agent.path.read_bytes().replace(b"zqxsecret", b"xxxxxxxxx"))
    agent.turn()
    assert snippets(engine, "said") == ["xxxxxxxxx said"]
    engine.call("sync")
    assert not in_the_files(box, b"qxsecret")


def test_a_check_of_a_large_log_that_was_put_off_is_made_up(engine, claude, monkeypatch, then):
    monkeypatch.setattr("watchd.index.ingest.edits.ALWAYS_CHECKED_BYTES", 0)
    monkeypatch.setattr("watchd.index.ingest.edits._SHARE_OF_TIME", 1e-12)
    pad(claude, 40_000)
    claude.turn("zqxsecret said").turn()
    engine.call("sync")
    overwrite(claude.path, b"zqxsecret", b"xxxxxxxxx")
    claude.turn("walrus")
    assert found(engine, "walrus") == [claude.id]
    then()
    assert snippets(engine, "said") == ["xxxxxxxxx said"]


@pytest.mark.parametrize("grows", [False, True])
def test_an_edit_in_a_file_that_is_kept_parsed(box, engine, grows):
    talk = Conversation(box)
    talk.add(ask(0, "x " * 20_000), say(1, "zqxsecret said"), ask(2, "Two"))
    engine.call("sync")
    overwrite(talk.logs / FULL, b"zqxsecret", b"xxxxxxxxx")
    if grows:
        talk.add(say(3, "More"))
    assert snippets(engine, "said") == ["xxxxxxxxx said"]


@pytest.mark.parametrize("generation", [1, 2])
@pytest.mark.parametrize("grows", [False, True])
def test_an_edit_in_a_database(box, engine, generation, grows, then):
    store = OpenCodeStore(box, generation)
    (session := store.session()).turn(answer="zqxsecret said")
    session.turn()
    engine.call("sync")
    then()
    with store.db:
        table = {1: "part", 2: "session_message"}[generation]
        store.db.execute(f"UPDATE {table} SET data = replace(data, 'zqxsecret', 'xxxxxxxxx')")
    if grows:
        session.turn()
    assert snippets(engine, "said") == ["xxxxxxxxx said"]


def test_an_edit_to_a_subagent_that_lies_in_its_parent_s_file(box, engine):
    shutil.copytree(RECORDINGS / "copilot/subagent/home", box.home, dirs_exist_ok=True)
    [subagent] = [x["session_id"] for x in engine.call("list")["sessions"] if "parent_id" in x]
    answer = page(engine, subagent)["messages"][-1]["text"]
    [path] = box.home.glob(".copilot/**/events.jsonl")
    path.write_text(path.read_text().replace(answer, "x" * len(answer)))
    assert page(engine, subagent)["messages"][-1]["text"] == "x" * len(answer)


def with_side_file(agent, name="b1.txt"):
    file = agent.path.with_suffix("") / "tool-results" / name
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text("zqxsecret said")
    ran(agent, "make", oversized(file))
    return file


@pytest.mark.parametrize("change", ["blanked", "blanked, then more is said", "removed"])
def test_an_edit_to_a_side_file(box, engine, claude, change, then):
    file = with_side_file(claude)
    fork = ran(ClaudeActor(box), "make", oversized(file))
    assert set(found(engine, "zqxsecret")) == {claude.id, fork.id}
    then()
    if change == "removed":
        file.unlink()
    else:
        overwrite(file, b"zqxsecret", b"xxxxxxxxx")
    if change.endswith("said"):
        claude.turn()
    assert found(engine, "zqxsecret") == []
    assert len(found(engine, "xxxxxxxxx")) == (0 if change == "removed" else 2)
    engine.call("sync")
    assert not in_the_files(box, b"qxsecret")


def test_a_new_side_file_costs_no_rereading(engine, claude, monkeypatch):
    with_side_file(claude)
    engine.call("sync")
    monkeypatch.delattr("watchd.index.ingest.session.Merge")
    with_side_file(claude, "b2.txt")
    [hit] = engine.call("search", query="zqxsecret")["sessions"]
    assert hit["match_count"] == 2
