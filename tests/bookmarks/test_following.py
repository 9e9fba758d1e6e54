"""A bookmark keeps up with its session, and is read together with the index."""

import json
import shutil
from itertools import count, product
from pathlib import Path

import pytest
from bookmarks.shelves import add_subagent, files_in, install, said, start_killer
from harness.box import until
from harness.opencode import OpenCodeStore
from index.asking import ran, snippets


def about(engine, session):
    return engine.call("bookmark_show", session=session)


def saved_files(engine, session):
    folder = Path(about(engine, session)["saved_in"])
    return {"/" / path.relative_to(folder): data for path, data in files_in(folder).items()}


def test_the_daemon_appends_what_the_session_adds(box, engine, claude):
    first = box.json("bookmark", "save", claude.turn().id, "--json")
    inode = (copy := Path(about(engine, claude.id)["saved_in"] + str(claude.path))).stat().st_ino
    add_subagent(claude.turn("Later."))
    until(lambda: about(engine, claude.id)["message_count"] == 4, "the later turn")
    until(lambda: saved_files(engine, claude.id) == files_in(claude.root), "the subagent")
    assert (copy.stat().st_ino, about(engine, claude.id)["saved_at"]) == (inode, first["saved_at"])


def test_it_says_when_it_is_behind(engine, agent):
    assert "behind" not in engine.call("bookmark_save", session=agent.turn().id)
    agent.turn("Two.")
    assert about(engine, agent.id)["behind"]
    engine.call("sync")
    assert "behind" not in about(engine, agent.id)

    agent.skew = 5
    assert "Three." in said(engine, agent.turn("Three.").id)
    agent.path.unlink()
    assert engine.call("bookmark_list")["bookmarks"][0]["behind"]
    assert "went on" in engine.call("bookmark_restore", session=agent.id)["warnings"][0]


@pytest.mark.parametrize("change", ["shorter", "edited and longer", "another and longer"])
def test_it_never_takes_a_shorter_or_different_file(engine, claude, change):
    short = claude.turn("walrus").path.read_bytes()
    whole = claude.turn("heron").path.read_bytes()
    engine.call("bookmark_save", session=claude.id)
    edited = whole.replace(b"walrus", b"walnut")
    claude.path.write_bytes({"s": short, "e": edited, "a": b""}[change[0]])
    for _ in range(3 * (change != "shorter")):
        claude.turn()
    engine.call("sync")
    assert saved_files(engine, claude.id) == {claude.path: whole}
    assert about(engine, claude.id).get("behind", False) == (change != "shorter")


def test_a_conversation_in_a_database_is_followed(box, engine):
    (session := OpenCodeStore(box, 1).session()).turn("One", "Yes")
    assert "behind" not in engine.call("bookmark_save", session=session.id)
    session.turn("Two", "No")
    engine.call("sync")
    shown = about(engine, session.id)
    assert (shown["message_count"], "behind" in shown) == (4, False)


def test_cursors_subagents_are_saved_and_its_rewritten_transcript_is_followed(box, engine):
    def write(path, *texts):
        lines = [{"role": "user", "message": {"content": text}} for text in texts]
        lines.append({"type": "turn_ended", "status": "success"})  # The next turn takes it back.
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("".join(json.dumps(line) + "\n" for line in lines))

    folder = box.home / ".cursor/projects/app/agent-transcripts/parent"
    write(folder / "parent.jsonl", "<user_query>One</user_query>")
    write(folder / "subagents/child.jsonl", "<user_query>Help</user_query>")
    engine.call("bookmark_save", session="parent")
    write(folder / "parent.jsonl", "<user_query>One</user_query>", "<user_query>Two</user_query>")
    engine.call("sync")
    whole = files_in(folder)
    shutil.rmtree(folder)
    engine.call("bookmark_restore", session="parent")
    assert files_in(folder) == whole


def test_a_killed_append_leaves_the_old_copy_or_the_new(box, engine, claude):
    engine.call("bookmark_save", session=claude.turn().id)
    engine.call("sync")
    engine.restart()
    old, killed_at, outcomes = files_in(claude.root), start_killer(box), set()
    shutil.copytree(box.state, before := box.home / "before")
    add_subagent(claude.turn())
    new = files_in(claude.root)
    shutil.copytree(claude.path.parent, live := box.home / "live")
    for step in count(1):
        if not killed_at(step, "sync", counting=["fsync"]):
            break
        shutil.rmtree(claude.path.parent)
        assert "warnings" not in about(engine, claude.id)
        engine.call("bookmark_restore", session=claude.id)
        assert files_in(claude.root) in (old, new)
        outcomes.add(files_in(claude.root) == new)
        engine.restart()
        for source, target in (before, box.state), (live, claude.path.parent):
            shutil.rmtree(target)
            shutil.copytree(source, target)
    assert outcomes == {False, True}


@pytest.mark.parametrize("loss", ["deleted", "an older copy"])
def test_reading_and_search_have_the_saved_tool_calls_and_the_later_prose(engine, agent, loss):
    older = agent.turn("walrus first").path.read_bytes()
    ran(agent, "ls", "walrus seen")
    engine.call("bookmark_save", session=agent.id)
    agent.turn("walrus later")
    before = engine.call("show", session=agent.id, tools=True)["messages"]
    agent.path.unlink() if loss == "deleted" else agent.path.write_bytes(older)

    after = engine.call("show", session=agent.id, tools=True)["messages"]
    assert [(x["sequence"], x["text"]) for x in after] == [
        (x["sequence"], x["text"]) for x in before
    ]
    assert after[-1]["kept"]
    found = snippets(engine, "walrus", session=agent.id)
    assert found == ["walrus first", "walrus later", "walrus seen"]


@pytest.mark.parametrize(
    ("recording", "has_index"),
    [*product(["claude/subagent", "codex/subagent"], [True, False]), ("copilot/subagent", True)],
)
def test_a_subagent_is_read_from_its_parents_bookmark(box, engine, recording, has_index):
    install(box, recording)
    [child] = [each for each in engine.call("list")["sessions"] if "parent_id" in each]
    before = said(engine, child["session_id"], tools=True)
    engine.call("bookmark_save", session=child["parent_id"])
    shutil.rmtree(box.home / f".{recording.partition('/')[0]}")
    if not has_index:
        engine.restart()
        shutil.rmtree(box.state / "index")

    shown = engine.call("show", session=child["session_id"], tools=True)
    assert [each["text"] for each in shown["messages"]] == before
    assert shown["session"]["from_bookmark"]


def test_what_was_pruned_is_not_read_from_the_saved_copy(engine, claude):
    ran(claude.turn("walrus said").turn("heron"), "ls", "walrus seen")
    engine.call("bookmark_save", session=claude.id)
    engine.call("prune", matching="walrus", remove=True)
    claude.path.unlink()
    assert "heron" in (texts := said(engine, claude.id, tools=True))
    assert "walrus" not in "".join(texts)
