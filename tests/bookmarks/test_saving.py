"""Saving, restoring, finding and deleting."""

import shutil
from pathlib import Path

import pytest
from bookmarks.shelves import RECORDINGS, configure, files_in, install, main_session, said
from harness import ClaudeActor, CodexActor
from harness.opencode import OpenCodeStore
from providers.samples import Sample

from watchd.errors import Ambiguous, InvalidArgument, NotFound, WatchError

SECRET = "sk-ant-api03-" + "aB3dE5fG7h" * 9


def ids(result):
    return [each["session_id"] for each in result["bookmarks"]]


@pytest.mark.parametrize(
    ("recording", "folder"),
    [
        ("claude/subagent", ".claude/projects"),
        ("claude/v2.0.77-two-turns", ".claude/projects"),
        ("codex/rewind-twice", ".codex/sessions"),
        ("codex/fork", ".codex/sessions"),
        ("codex/code-mode-subagent", ".codex/sessions"),
        ("pi/two-turns-tool", ".pi/agent/sessions"),
        ("gemini/two-turns-tool", ".gemini/tmp"),
        ("copilot/two-turns-tool", ".copilot/session-state"),
        ("amp/constructed-legacy-file", ".local/share/amp/threads"),
    ],
)
def test_every_file_comes_back_byte_for_byte(box, engine, recording, folder):
    install(box, recording)
    session, whole = main_session(engine), files_in(box.home / folder)
    live = engine.call("show", session=session, tools=True)
    engine.call("bookmark_save", session=session)
    shutil.rmtree(box.home / folder)

    shown = engine.call("bookmark_show", session=session)
    assert shown["transcript_gone"]
    for key in ("message_count", "input_tokens", "output_tokens", "cwd"):
        assert (shown[key] or None) == live["session"].get(key)
    assert said(engine, session, tools=True) == [each["text"] for each in live["messages"]]
    assert set(engine.call("bookmark_restore", session=session)["restored"]) == set(map(str, whole))
    assert files_in(box.home / folder) == whole


@pytest.mark.parametrize(
    "recording",
    [
        "opencode/v1-compact",
        "opencode/v2-two-turns-tool",
        "cursor/constructed-cli-store",
        "antigravity/constructed-cli",
    ],
)
def test_a_session_in_a_database_stays_readable(box, engine, other, recording):
    Sample(recording).lay_out(box)
    session = main_session(engine)
    live = engine.call("show", session=session, tools=True)
    assert engine.call("bookmark_save", session=session)["conversation_only"]
    assert engine.call("bookmark_restore", session=session)["restored"] == []
    assert "warnings" not in engine.call("bookmark_save", session=session)
    for folder in (RECORDINGS / recording / "home").iterdir():
        shutil.rmtree(box.home / folder.name)

    kept = engine.call("show", session=session, tools=True)
    assert kept["messages"] == live["messages"] != []
    shown = engine.call("bookmark_show", session=session)
    assert (shown["transcript_gone"], shown["resume_command"]) == (True, None)
    for key in ("provider", "title", "message_count", "input_tokens", "cwd"):
        assert (shown[key] or None) == live["session"].get(key)
    ways = {"bookmark_restore": {}, "resume": {}, "bookmark_export": {"directory": str(other)}}
    for method, params in ways.items():
        with pytest.raises(WatchError, match=r"in a database.*ccwatch show") as refusal:
            engine.call(method, session=session, **params)
        assert "restorable" not in refusal.value.details


def test_a_conversation_grows_and_never_loses(box, engine):
    (session := (store := OpenCodeStore(box, 1)).session()).turn("One", "Yes")
    engine.call("bookmark_save", session=session.id)
    session.turn("Two", "No")
    session.update(title="Renamed")
    again = engine.call("bookmark_save", session=session.id)
    assert (again["title"], "warnings" in again) == ("Renamed", False)
    store.db.executescript(
        "DELETE FROM part; DELETE FROM message; UPDATE event_sequence SET seq = 99"
    )
    assert "has shrunk" in engine.call("bookmark_save", session=session.id)["warnings"][0]
    assert engine.call("bookmark_show", session=session.id)["message_count"] == 4


def test_the_thread_that_a_fork_continues_is_saved_whole(box, engine):
    install(box, "codex/fork")
    fork, folder = main_session(engine), box.home / ".codex/sessions"
    first = min(files_in(folder))
    shutil.copy(first, first.with_stem(f"{first.stem}_{fork[:-4]}0000"))
    whole = files_in(folder)
    engine.call("bookmark_save", session=fork)
    shutil.rmtree(folder)
    engine.call("bookmark_restore", session=fork)
    assert files_in(folder) == whole


def test_an_agent_of_the_users_own_is_saved_but_not_moved(box, engine, other):
    configure(box, '[agents.mine]\nsessions = ["~/logs/*.jsonl"]\n')
    (log := box.home / "logs" / "monday.jsonl").parent.mkdir()
    log.write_text(line := '{"role": "user", "text": "Hello.", "cwd": "/app"}\n')
    assert engine.call("bookmark_save", session="monday")["resume_command"] is None
    log.unlink()
    assert said(engine, "monday") == ["Hello."]
    with pytest.raises(InvalidArgument, match="does not know where mine"):
        engine.call("bookmark_export", session="monday", directory=str(other))
    engine.call("bookmark_restore", session="monday")
    assert log.read_text() == line


def test_save_takes_the_callers_session_else_the_latest_here(box, engine, claude, codex, other):
    with pytest.raises(NotFound, match="No session has run"):
        engine.call("bookmark_save")
    claude.turn()
    codex.skew = 5
    codex.turn()
    elsewhere = ClaudeActor(box, cwd=other)
    elsewhere.skew = 10
    elsewhere.turn()
    assert engine.call("bookmark_save")["session_id"] == codex.id
    assert engine.call("bookmark_save", claude.env)["session_id"] == claude.id
    assert engine.call("bookmark_save", claude.env, cwd="../other")["session_id"] == elsewhere.id


def test_saving_again_updates_and_never_loses(box, engine, agent):
    short = agent.turn("One.").path.read_bytes()
    engine.call("bookmark_save", session=agent.id, tags=["a"], summary="Mine.")
    whole = agent.turn("Two.").path.read_bytes()
    again = engine.call("bookmark_save", session=agent.id, tags=["b", "A"])
    assert (again["tags"], again["summary"], "warnings" in again) == (["a", "b"], "Mine.", False)
    assert "warnings" not in engine.call("bookmark_save", session=agent.id)

    agent.path.write_bytes(short)
    assert "has shrunk" in engine.call("bookmark_save", session=agent.id)["warnings"][0]
    kept = engine.call("bookmark_restore", session=agent.id)
    assert (kept["restored"], agent.path.read_bytes()) == ([], short)
    assert "lacks some of what was saved" in kept["warnings"][0]

    diverged = agent.turn("Three.").turn("Four.").path.read_bytes()
    assert "differs" in engine.call("bookmark_save", session=agent.id)["warnings"][0]
    assert {x.read_bytes() for x in (box.state / "library").rglob("*.jsonl")} == {whole, diverged}


def test_saved_files_outlast_the_loss_of_the_database(box, engine, claude):
    short = claude.turn().path.read_bytes()
    claude.turn()
    engine.call("bookmark_save", session=claude.id)
    (box.state / "state.db").unlink()
    claude.path.write_bytes(short)
    engine.call("bookmark_save", session=claude.id)
    assert engine.call("bookmark_show", session=claude.id)["message_count"] == 4


def test_the_list_outlasts_the_loss_of_the_database(box, engine, claude, codex):
    deleted, purged = ClaudeActor(box).turn(), ClaudeActor(box).turn()
    for each in (claude.turn(), codex.turn(), deleted, purged):
        engine.call("bookmark_save", session=each.id, tags=["été"], summary="Mine.")
        each.path.unlink()
    engine.call("bookmark_delete", session=deleted.id, remove=True)
    engine.call("bookmark_delete", session=purged.id, remove=True, purge=True)
    before = engine.call("bookmark_list")
    (box.state / "state.db").unlink()

    assert ids(before) == [codex.id, claude.id]
    assert engine.call("bookmark_list") == before
    assert engine.call("bookmark_restore", session=claude.id)["restored"] == [str(claude.path)]
    assert engine.call("bookmark_save", session=claude.id, tags=["b"])["tags"] == ["été", "b"]
    gone = engine.call("bookmark_delete", tag="été", remove=True, purge=True)
    assert ids(gone) == [claude.id, deleted.id, codex.id]
    assert files_in(box.state / "library") == {}


@pytest.mark.parametrize("damage", [b"", b"[]", b"\xff", None])
def test_a_damaged_or_copied_label_lists_nothing(engine, claude, damage):
    engine.call("bookmark_save", session=claude.turn().id)
    shelf = Path(engine.call("bookmark_show", session=claude.id)["saved_in"]).parent
    copy = shutil.copytree(shelf, shelf.with_name("a copy"))
    if damage is not None:
        (copy / "bookmark.json").write_bytes(damage)
    assert ids(engine.call("bookmark_list")) == [claude.id]


def test_an_archived_rollout_is_not_restored_a_second_time(engine, codex):
    engine.call("bookmark_save", session=codex.turn().id)
    (archive := codex.root / "archived_sessions").mkdir()
    moved = codex.path.rename(archive / codex.path.name)
    done = engine.call("bookmark_restore", session=codex.id)
    assert (done["restored"], done["kept"]) == ([], [str(moved)])


def test_only_the_shell_restores_outside_an_agents_folder(box, engine, claude):
    stray = claude.turn().path.rename(box.cwd / claude.path.name)
    engine.call("bookmark_save", session=str(stray))
    stray.unlink()
    with pytest.raises(InvalidArgument, match="no agent's own folder"):
        engine.call("bookmark_restore", session=claude.id)
    assert box.json("bookmark", "restore", claude.id, "--json")["restored"] == [str(stray)]
    assert box.background() == []


def test_the_summary_has_the_users_first_prompt_and_not_the_harnesss(engine, claude):
    claude.turn(prompt="<task-notification>Built.</task-notification>")
    assert "Built." in engine.call("bookmark_save", session=claude.id)["summary"]
    claude.turn(prompt="Ship it.")
    assert engine.call("bookmark_save", session=claude.id)["summary"] == "Ship it."


def test_the_summary_and_the_files_touched(box, engine, claude, codex):
    claude.turn(prompt=f"Use {SECRET} to deploy.")
    claude.write({"type": "ai-title", "aiTitle": "Deploying"})
    compaction = "This session is being continued.\n\nSummary:\nWe chose blue-green."
    claude.record("user", message={"content": compaction}, isCompactSummary=True)
    for name, path in (("Edit", "a.py"), ("Read", "b.py"), ("Write", "/etc/c"), ("Edit", "a.py")):
        call = {"type": "tool_use", "id": name + path, "name": name, "input": {"file_path": path}}
        claude.record("assistant", message={"id": "m", "content": [call]})
    summary = engine.call("bookmark_save", session=claude.id)["summary"]
    assert summary.startswith("Deploying\n\nWe chose blue-green.\n\nUse ")
    assert SECRET[20:40] not in summary
    assert engine.call("bookmark_show", session="deploying")["files_touched"] == [
        f"{box.cwd}/a.py",
        "/etc/c",
    ]

    codex.prompt()
    patch = "*** Begin Patch\n*** Update File: src/x y.py\n@@\n-a\n+b\n*** End Patch"
    codex.record("response_item", type="custom_tool_call", name="apply_patch", input=patch)
    engine.call("bookmark_save", session=codex.id)
    assert engine.call("bookmark_show", session=codex.id)["files_touched"] == [
        f"{box.cwd}/src/x y.py"
    ]


def test_an_id_or_title_names_it_with_no_transcript_and_no_index(box, engine, agent):
    engine.call("bookmark_save", session=agent.turn("Fixed.", "Fix the parser").id)
    agent.path.unlink()
    for name in (agent.id, agent.id[:8], "fix the parser"):
        assert said(engine, name) == ["Fix the parser", "Fixed."]
    twin = CodexActor(box).turn(prompt="Fix the parser")
    engine.call("bookmark_save", session=twin.id)
    with pytest.raises(Ambiguous, match=twin.id):
        engine.call("bookmark_restore", session="Fix the parser")


def test_listing_and_deleting_by_tag_and_text(box, engine, claude, codex):
    engine.call("bookmark_save", session=claude.turn(prompt="Été 100%").id, tags=["old", "x"])
    engine.call("bookmark_save", session=codex.turn(prompt="Winter").id, tags=["Old"])
    assert ids(engine.call("bookmark_list", tag="OLD")) == [codex.id, claude.id]
    assert ids(engine.call("bookmark_list", query="% ÉTÉ")) == [claude.id]
    assert engine.call("bookmark_list", limit=1)["next_offset"] == 1
    for nothing in ({}, {"query": " "}, {"tag": ""}):
        with pytest.raises(InvalidArgument, match="Nothing was deleted"):
            engine.call("bookmark_delete", remove=True, **nothing)

    assert ids(engine.call("bookmark_delete", tag="old")) == [codex.id, claude.id]
    folder = Path(engine.call("bookmark_show", session=claude.id)["saved_in"])
    engine.call("bookmark_delete", tag="old", remove=True, among=[claude.id])
    assert (ids(engine.call("bookmark_list")), folder.exists()) == ([codex.id], True)

    purge = {"tag": "old", "purge": True, "remove": True, "attempt": "once"}
    first, repeat = (engine.call("bookmark_delete", **purge) for _ in range(2))
    assert ids(first) == ids(repeat) == [codex.id, claude.id]
    assert files_in(box.state / "library") == {}
    assert claude.path.exists()


def test_a_delete_without_purge_can_be_undone(engine, claude):
    engine.call("bookmark_save", session=claude.turn().id)
    claude.path.unlink()
    engine.call("bookmark_delete", session=claude.id, remove=True)
    assert engine.call("bookmark_save", session=claude.id)["transcript_gone"]
    assert said(engine, claude.id) == ["Go.", "Done."]


def test_prune_says_that_a_bookmark_still_holds_the_text(engine, claude, codex):
    engine.call("bookmark_save", session=claude.turn("Sesame.").id)
    codex.turn("Sesame.")
    (warning,) = engine.call("prune", matching="sesame", remove=True)["warnings"]
    assert claude.id in warning
    assert codex.id not in warning
