import shutil

import pytest
from harness import ClaudeActor
from index.asking import DAY, aged, entitle, found, ids, ran, refusal, snippets, texts
from providers.recorded import RECORDINGS

WORD = "zqxjkvwalrus"


def files_holding(box, word):
    """The full-text tables leave out the beginning that a term shares with the one before."""
    files = filter(lambda path: path.is_file(), box.state.rglob("*"))
    return [path.name for path in files if word[2:].encode() in path.read_bytes()]


def test_with_no_condition_or_no_consent_nothing_goes(engine, claude):
    claude.turn(WORD)
    assert "no condition" in refusal(engine, "prune", remove=True)["message"]
    preview = engine.call("prune", matching=WORD)
    assert (ids(preview), preview["entry_count"], preview["removed"]) == ([claude.id], 1, False)
    assert found(engine, WORD) == [claude.id]


def test_what_is_pruned_is_in_no_file_and_never_comes_back(box, engine, claude, codex):
    for agent in (claude, codex):
        ran(agent.turn(f"Said {WORD}.", "Kept."), f"echo {WORD}", WORD.upper())
    entitle(claude, f"About {WORD}")
    (box.cwd / "CLAUDE.md").write_text(f"# A\n{WORD}\n# B\nKept.")
    engine.call("sync")
    assert files_holding(box, WORD)

    assert engine.call("prune", matching=WORD[1:-1], remove=True)["entry_count"] == 7

    assert files_holding(box, WORD) == []
    claude.turn("Later.")
    for step in ("sync", "force", "lose the index"):
        if step == "lose the index":
            engine.restart()
            for path in (box.state / "index").glob("index.db*"):
                path.unlink()
        engine.call("sync", force=step == "force")
        assert (found(engine, WORD), files_holding(box, WORD)) == ([], []), step
        assert len(snippets(engine, "kept")) == 3
    assert texts(engine, claude.id) == ["Kept.", "Go.", "Done.", "Go.", "Later."]


def test_words_of_a_deleted_transcript_leave_the_files_too(box, engine, claude):
    ran(claude, "ls", WORD)
    engine.call("sync")
    claude.path.unlink()
    engine.call("prune", session=claude.id, remove=True)
    assert files_holding(box, WORD) == []
    assert engine.call("list")["sessions"] == []


@pytest.mark.parametrize(
    ("where", "left"),
    [
        ({"before": "2d"}, ["walrus claude new", "walrus codex new"]),
        ({"provider": "codex"}, ["walrus claude new", "walrus claude old"]),
        (
            {"provider": "codex", "before": "2d"},
            ["walrus claude new", "walrus claude old", "walrus codex new"],
        ),
    ],
)
def test_conditions_narrow_each_other(engine, claude, codex, where, left):
    for agent in (claude, codex):
        aged(agent, 9 * DAY).turn(f"walrus {agent.provider} old")
        aged(agent, 0).turn(f"walrus {agent.provider} new")
    engine.call("prune", **where, remove=True)
    assert snippets(engine, "walrus") == left
    engine.call("sync", force=True)
    assert snippets(engine, "walrus") == left


def test_a_session_goes_with_its_title_and_its_subagents(box, engine):
    shutil.copytree(RECORDINGS / "claude/subagent/home", box.home, dirs_exist_ok=True)
    [parent] = {each.get("parent_id") for each in engine.call("list")["sessions"]} - {None}
    other = ClaudeActor(box).turn()
    assert engine.call("prune", session=parent, remove=True)["session_count"] == 2
    engine.call("sync", force=True)
    assert ids(engine.call("list")) == found(engine, ".", mode="regex") == [other.id]


def test_transcripts_stay_byte_identical_after_arm_wait_ps_sync_and_prune(box, engine):
    for name in ("claude/subagent", "codex/compressed-headless", "codex/rewind"):
        shutil.copytree(RECORDINGS / name / "home", box.home, dirs_exist_ok=True)

    def snapshot():
        paths = [path for root in (".claude", ".codex") for path in (box.home / root).rglob("*")]
        return {p: (p.is_file() and p.read_bytes(), p.stat().st_mtime_ns) for p in paths}

    before = snapshot()
    sessions = ids(engine.call("list"))
    assert engine.drain(engine.arm(*sessions, until=["turn_end"], since="start"))[0]
    engine.call("ps")
    engine.call("sync", force=True)
    assert engine.call("prune", matching="e", remove=True)["entry_count"]
    assert snapshot() == before


def test_damaged_tombstones_hold_up_only_their_session(box, engine, claude, codex):
    claude.turn(WORD)
    engine.call("prune", matching=WORD, remove=True)
    [path] = (box.state / "index" / "pruned").iterdir()
    path.write_bytes(path.read_bytes()[:3])
    engine.restart()
    claude.turn("Later.")
    codex.turn("A heron.")
    result = engine.call("search", query="heron")
    assert (ids(result), str(path) in str(result["incomplete"])) == ([codex.id], True)
    assert ids(engine.call("search", query=WORD)) == []
