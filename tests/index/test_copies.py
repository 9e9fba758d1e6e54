"""A session's text may lie in several files, or twice in one. It is indexed whole, and once."""

import json
import shutil

import pytest
from harness import ClaudeActor
from index.asking import found, page, ran, snippets
from index.test_kept import edit, in_the_files, numbered, shown
from providers.recorded import RECORDINGS
from providers.test_antigravity import CUT, FULL, ID, Conversation, ask, say
from tail.files import drafted_turn, elsewhere


def test_an_abridged_copy_does_not_replace_a_whole_message(box, engine):
    long, talk = " ".join(f"word{number}" for number in range(1000)), Conversation(box)
    steps = ask(0, "One"), say(1, long)
    cut = steps[1] | {"content": f"{long[:2000]}\n<truncated 3889 bytes>\n{long[-2000:]}"}
    talk.add(*steps, name=FULL)
    talk.add(steps[0], cut, name=CUT)
    engine.call("sync")

    (talk.logs / FULL).unlink()
    assert shown(engine, ID) == ["One", f"{long}*"]
    talk.add(ask(2, "Two"), name=CUT)
    engine.call("sync", force=True)
    assert shown(engine, ID) == ["One", f"{long}*", "Two"]
    edit(talk.logs / CUT, "word3 ", "xxxxx ")
    assert found(engine, "word3") == []


@pytest.mark.parametrize("is_known", [False, True], ids=["new", "indexed before"])
def test_the_prose_of_a_shorter_file_with_the_same_id_is_found(box, engine, agent, is_known):
    start = agent.turn("One.", "First").path.read_bytes()
    if is_known:
        engine.call("sync")
    agent.skew = 5
    (shorter := elsewhere(agent)).write_bytes(start + drafted_turn(agent, "zqxwalrus said"))
    agent.skew = 10
    ran(agent, "ls", "files")
    assert shown(engine, agent.id) == ["First", "One.", "Go.*", "zqxwalrus said*", "Go.", "Done."]

    edit(shorter, "zqxwalrus", "[removed]")
    agent.turn("Two.", "Second")
    engine.call("sync")
    assert snippets(engine, "said") == ["[removed] said"]
    assert not in_the_files(box, b"qxwalrus")


def test_a_shorter_copy_does_not_bring_back_what_was_blanked_or_pruned(engine, agent):
    shutil.copy(agent.turn("walrus said", "heron asked").turn().path, elsewhere(agent))
    agent.turn("Two.", "Second")
    engine.call("prune", matching="heron", remove=True)
    edit(agent.path, "walrus said", "")
    assert shown(engine, agent.id) == ["Go.", "Done.", "Second", "Two."]


def test_a_shorter_file_in_another_of_the_agent_s_folders_is_found(box, engine, claude):
    twin = ClaudeActor(box, claude.id)
    twin.path = box.home / "other" / claude.path.relative_to(claude.root)
    twin.path.parent.mkdir(parents=True)
    ran(claude.turn(), "ls", "files")
    env = {"CLAUDE_CONFIG_DIR": str(box.home / "other")}
    for answer in ("walrus", "heron"):
        twin.path.write_bytes(drafted_turn(twin, answer))
        assert found(engine, answer, env=env) == [claude.id]


@pytest.mark.parametrize("is_known", [False, True], ids=["new", "indexed before"])
def test_a_file_that_is_appended_to_itself_is_indexed_once(engine, agent, is_known):
    agent.skew = -5
    agent.turn("Same.", "Again")
    agent.skew = 0
    ran(agent.turn("Same.", "Again"), "ls", "walrus")
    if is_known:
        engine.call("prune", matching="walrus", remove=True)
        engine.restart()
    agent.append(agent.path.read_bytes())
    agent.skew = 5
    agent.turn("Same.", "Last")
    assert shown(engine, agent.id) == [*["Again", "Same."] * 2, "Go.", "Done.", "Last", "Same."]
    assert snippets(engine, "walrus") == ["walrus"] * (not is_known)
    before = numbered(engine, agent.id)
    engine.call("sync", force=True)
    assert numbered(engine, agent.id) == before


def test_a_message_keeps_its_role_when_the_lines_around_it_go(box, engine):
    shutil.copytree(RECORDINGS / "gemini/compact/home", box.home, dirs_exist_ok=True)
    [session] = engine.call("list")["sessions"]

    def roles():
        return {x["sequence"]: x["role"] for x in page(engine, session["session_id"])["messages"]}

    before = roles()
    assert "system" in before.values()
    for path in box.home.glob(".gemini/tmp/*/chats/*.jsonl"):
        header, *lines = path.read_text().splitlines(keepends=True)
        path.write_text(header + "".join(x for x in lines if json.loads(x).get("type") == "user"))
    assert roles().items() >= before.items()
    engine.call("sync", force=True)
    assert roles().items() >= before.items()


def test_recordings_that_are_appended_to_themselves_show_the_same(box, engine):
    for name in ("two-turns", "refusal", "v0.40.0-two-turns", "v0.120.0-two-turns"):
        shutil.copytree(RECORDINGS / "codex" / name / "home", box.home, dirs_exist_ok=True)
    ids = [each["session_id"] for each in engine.call("list")["sessions"]]
    before = [page(engine, each, brief=True, tools=True) for each in ids]
    assert len(before) == 4
    for path in box.home.glob(".codex/sessions/**/*.jsonl"):
        path.write_bytes(path.read_bytes() * 2)
    assert [page(engine, each, brief=True, tools=True) for each in ids] == before
