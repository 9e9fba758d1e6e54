"""Memory files, and recall, which answers from them and from sessions."""

import errno
import math
import os
from pathlib import Path

import pytest
from harness import ClaudeActor, until
from index import work
from index.asking import fits, matches, snippets, texts
from index.coding import mean

from watchd.index.memory_files import MemoryScan


def note(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return path


def paths(engine, query="walrus", **options):
    result = engine.call("search", query=query, scope="memory", limit=50, **options)
    return sorted(each["path"] for each in result["sessions"])


def test_global_files_and_those_of_projects_with_sessions_are_found(box, engine):
    (box.cwd / ".git").mkdir()
    claude = ClaudeActor(box, cwd=box.cwd / "web").turn()
    own = [box.cwd / name for name in ("CLAUDE.md", "AGENTS.md", "memory/a.md", "web/AGENTS.md")]
    own.append(claude.path.parent / "memory/MEMORY.md")
    shared = [box.home / ".claude/CLAUDE.md", box.home / ".codex/AGENTS.md"]
    for path in (*own, *shared, box.home / "unused/CLAUDE.md", box.cwd / "README.md"):
        note(path, "The walrus rule.")

    assert paths(engine) == sorted(map(str, own + shared))
    assert paths(engine, project="app") == sorted(map(str, own))
    assert len(matches(engine, "walrus")) == len(own + shared)
    assert matches(engine, "walrus", scope="prose") == []


def test_a_file_is_fresh_after_each_edit_and_gone_once_deleted(box, engine):
    path = box.home / ".claude/CLAUDE.md"
    for text in ("walrus one", "walrus two, longer", None, "walrus again"):
        note(path, text) if text else path.unlink()
        assert snippets(engine, "walrus", scope="memory") == [text] * bool(text)


@pytest.fixture
def unhurried(monkeypatch, engine):
    """Only a change of a file or a folder brings another search for them."""
    monkeypatch.setattr("watchd.util.stat_key._TICK_SECONDS", 0.02)
    monkeypatch.setattr("watchd.index.ingest.memory._SHARE_OF_TIME", math.inf)
    engine.restart()
    looks = []

    class Counted(MemoryScan):
        def __init__(self, *arguments):
            looks.append(self)
            super().__init__(*arguments)

    def settle(engine):
        def is_spared():
            before = len(looks)
            snippets(engine, "walrus")
            return len(looks) == before

        until(is_spared, "a search that does without a look")

    monkeypatch.setattr("watchd.index.ingest.memory.MemoryScan", Counted)
    return settle


@pytest.mark.parametrize(
    "name",
    ["app/CLAUDE.md", "app/.claude/CLAUDE.md", ".claude/projects/x/memory/a.md", "target.md"],
)
def test_any_search_sees_a_file_come_change_and_go(box, engine, claude, unhurried, name):
    claude.turn()
    (box.home / ".claude/projects/x").mkdir()
    (box.cwd / "AGENTS.md").symlink_to(box.home / "target.md")
    for text in ("walrus one", "walrus two", None, "walrus again"):
        unhurried(engine)
        note(box.home / name, text) if text else (box.home / name).unlink()
        assert snippets(engine, "walrus") == [text] * bool(text)


def test_any_search_sees_the_files_of_a_directory_that_a_session_tells_late(box, engine, unhurried):
    note(box.cwd / "CLAUDE.md", "The walrus rule.")
    claude = ClaudeActor(box)
    claude.write({"type": "ai-title", "aiTitle": "Waiting"})
    unhurried(engine)
    claude.turn()
    assert snippets(engine, "walrus") == ["The walrus rule."]


def test_an_edit_that_keeps_the_size_and_the_time_is_seen(box, engine, unhurried):
    path = box.home / ".claude/CLAUDE.md"
    for text in ("walrus one", "walrus two"):
        unhurried(engine)
        os.utime(note(path, text), (1, 1))
        assert snippets(engine, "walrus") == [text]


def test_a_file_that_could_not_be_read_is_tried_again(box, engine, unhurried, monkeypatch):
    def fail(path):
        raise OSError(errno.EIO, os.strerror(errno.EIO), str(path))

    monkeypatch.setattr("watchd.util.stat_key._TICK_SECONDS", -1)
    note(box.home / ".claude/CLAUDE.md", "The walrus rule.")
    with monkeypatch.context() as patch:
        patch.setattr(Path, "read_bytes", fail)
        [warning] = engine.call("search", query="walrus")["warnings"]
        assert "Input/output error" in warning
        engine.call("search", query="walrus")
    assert snippets(engine, "walrus") == ["The walrus rule."]


@pytest.mark.parametrize("line_end", ["\r\n", "\r"])
def test_line_ends_and_a_bom_change_nothing(box, engine, line_end):
    text = "# One\n\nFirst.\n\n# Two\nThe walrus\nrule.\n"
    note(box.home / ".claude/CLAUDE.md", text)
    note(box.home / ".codex/AGENTS.md", "\ufeff" + text.replace("\n", line_end))
    for question, expected in (
        ("walrus", (5, "# Two\nThe walrus\nrule.")),
        ("first", (1, "# One\n\nFirst.")),
    ):
        results = engine.call("recall", question=question)["results"]
        assert [(each["sequence"], each["text"]) for each in results] == [expected] * 2


def test_a_file_under_two_names_is_found_once_whichever_came_first(box, engine, claude):
    claude.turn()
    note(box.cwd / "AGENTS.md", "walrus one")
    assert len(paths(engine)) == 1
    (box.cwd / "CLAUDE.md").symlink_to("AGENTS.md")
    note(box.cwd / "AGENTS.md", "walrus two, longer")
    assert snippets(engine, "walrus", scope="memory") == ["walrus two, longer"]


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (b"\xff", "not UTF-8"),
        (b"a\n\xe9", "line 2"),
        ("walrus".encode("utf-16"), "UTF-16"),
        ("walrus".encode("utf-16-le"), "UTF-16"),
        (b"x" * 101, "split it"),
    ],
)
def test_a_file_that_cannot_be_used_is_named(box, engine, monkeypatch, data, words):
    monkeypatch.setattr("watchd.index.ingest.memory.MAX_FILE_BYTES", 100)
    path = note(box.home / ".claude/CLAUDE.md", "walrus")
    assert paths(engine) == [str(path)]
    note(path, data)
    result = engine.call("search", query="walrus", scope="memory")
    assert result["sessions"] == []
    assert str(path) in result["warnings"][0]
    assert words in result["warnings"][0]


def test_recall_gives_the_reply_to_a_question_in_other_forms_of_its_words(engine, claude, codex):
    claude.turn("It rains.", "How is the weather?")
    codex.turn("Because SQLite locked under load.", "Why are we migrating the databases?")
    results = engine.call("recall", question="why did we migrate the database?")["results"]

    assert [each["role"] for each in results] == ["assistant", "user"]
    reply = results[0]
    assert (reply["source"], reply["session_id"], reply["path"]) == ("session", codex.id, None)
    assert reply["at"].endswith("Z")
    assert reply["check"] == f"ccwatch show {codex.id} --around {reply['sequence']}"
    assert texts(engine, codex.id, around=reply["sequence"], context=0) == [reply["text"]]


def recalled(engine, question):
    return [each["text"] for each in engine.call("recall", question=question)["results"]]


def test_recall_puts_the_subject_above_the_words_around_it(engine, claude, codex):
    """The README's example, in a history too small to show which words are common."""
    claude.turn("I'll move the button and turn off the banner.", "Tidy the page.")
    codex.turn(answer := "SQLite has one writer, and we have eight. Postgres it is.", "It locks.")
    assert recalled(engine, "why did we move off SQLite?")[0] == answer


@pytest.mark.parametrize(
    ("question", "answer"),
    [
        ("what did we choose?", "We chose the second."),
        ("the db", "The databases are apart."),
        ("rate limits", "It is throttled."),
        ("rollback", "I rolled back."),
        ("loadUserAvatar", "It is in load_user_avatar."),
        ("load_user_avatar", "It is in loadUserAvatar."),
    ],
)
def test_recall_finds_other_ways_to_say_it(engine, claude, codex, question, answer):
    claude.turn("It rains.")
    codex.turn(answer)
    assert recalled(engine, question)[0] == answer


def test_recall_puts_the_word_itself_above_a_related_one(engine, claude, codex):
    claude.turn("It is throttled.")
    codex.turn("It is debounced.")
    assert recalled(engine, "throttle")[:2] == ["It is throttled.", "It is debounced."]


def test_recall_gives_a_turn_s_last_reply_by_the_words_of_its_prompt(engine, agent):
    agent.prompt("Why is the walrus late?")
    for step in range(4):
        agent.say(f"Step {step}.")
    agent.finish("Its clock was wrong.")
    agent.turn("Bye.", "Thanks.")
    assert recalled(engine, "walrus")[:2] == ["Why is the walrus late?", "Its clock was wrong."]


def test_recall_answers_most_questions_about_work(box, engine):
    questions = work.play(box)
    for kind, least in (("plain", 0.7), ("reworded", 0.5), ("named", 0.8)):
        assert mean(work.reciprocal_ranks(engine.call, questions["tuning", kind])) >= least, kind


def test_recall_reads_memory_and_keeps_to_a_project(box, engine, claude):
    claude.turn("デプロイは金曜日です。")
    path = note(box.cwd / "CLAUDE.md", "# Style\nTabs.\n# Release\nWe deploy on Fridays.")
    ClaudeActor(box, cwd=box.home / "other").turn("We deploy on Mondays.")

    where = {"project": "app"}
    [result] = engine.call("recall", question="When do we deploy?", **where)["results"]
    assert (result["source"], result["path"], result["sequence"]) == ("memory", str(path), 3)
    [result] = engine.call("recall", question="デプロイはいつ？", limit=1)["results"]
    assert result["session_id"] == claude.id


def test_recall_cuts_long_passages_and_fits(engine, claude):
    for _ in range(40):
        claude.turn("filler " * 400 + "the walrus rule " + "filler " * 400)
    result = engine.call("recall", question="walrus", limit=40, bounded=True)
    assert fits(result)
    assert result["left_out"] == 40 - len(result["results"])
    assert "walrus" in result["results"][0]["text"]
