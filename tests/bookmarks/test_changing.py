"""Tags, deleted bookmarks, summaries, and whether an export is offered."""

import json
from pathlib import Path

import pytest
from bookmarks.shelves import RECORDINGS, files_in, install, main_session

from watchd.errors import NotFound, WatchError
from watchd.providers.kit.compaction import without_boilerplate

COMPACTED = sorted(str(x.relative_to(RECORDINGS)) for x in RECORDINGS.glob("*/*compact"))
#: The recordings leave the vendors' texts out, so these are the same forms in full.
CLAUDE = (
    "This session is being continued from a previous conversation that ran out of context. The "
    "summary below covers the earlier portion of the conversation.\n\nSummary:\n"
    "1. Primary Request and Intent:\n   {}\n\nIf you need specific details from before compaction "
    "(like exact code snippets), read the full transcript at: /a.jsonl\nContinue the conversation."
)
CODEX = (
    "Another language model started to solve this problem and produced a summary of its thinking "
    "process. You also have access to the state of the tools that were used by that language "
    "model. Use this to build on the work that has already been done and avoid duplicating work. "
    "Here is the summary produced by the other language model, use the information in this "
    "summary to assist with your own analysis:\n{}"
)
FORMS = (
    CLAUDE,
    CODEX,
    "This session is being continued from a previous conversation that ran out of context. The "
    f"conversation is summarized below:\nAnalysis:\n{'I think. ' * 90}\n\nSummary:\n{{}}\n"
    "Please continue the conversation from where we left it off.",
    "<scratchpad>Hm.</scratchpad>\n<state_snapshot>\n<overall_goal>\n{}\n</overall_goal>",
    "<overview>\n{}\n</overview>",
    "## Goal\n{}",
    "{}",
)
SAID = "Fix the <b> tag. Summary: it is open."


@pytest.mark.parametrize("form", FORMS)
def test_boilerplate_is_left_out_with_its_lines_joined_or_not(form):
    said = "Fix the parser." if "<" in form else SAID
    for text in (form.format(said), " ".join(form.format(said).split())):
        assert without_boilerplate(text) == said


@pytest.mark.parametrize("recording", COMPACTED)
def test_no_recorded_summary_has_boilerplate(box, engine, recording):
    install(box, recording)
    shown = box.run("bookmark", "save", session := main_session(engine)).stdout
    assert engine.call("bookmark_show", session=session)["summary"].split("\n")[-1] in shown
    for words in ("being continued", "language model", "built-in text", "Turn Context"):
        assert words not in shown


def test_a_summary_that_was_stored_with_boilerplate_is_shown_and_searched_without(
    box, engine, codex
):
    engine.call("bookmark_save", session=codex.turn(prompt="Hello").id)
    [label] = box.state.glob("library/*/bookmark.json")
    stored = json.loads(label.read_text())
    stored["outline"]["summary"] = " ".join(CODEX.format("Blue.").split()) + "\n\nHello"
    label.write_text(json.dumps(stored))
    (box.state / "state.db").unlink()
    assert engine.call("bookmark_show", session=codex.id)["summary"] == "Blue.\n\nHello"
    assert [engine.call("bookmark_list", query=x)["total"] for x in ("blue", "model")] == [1, 0]


def test_tags_change_and_nothing_else_does(box, engine):
    install(box, "codex/compact")
    saved = engine.client.bookmark_save(session := main_session(engine), tags=["old", "Case"])
    changed = engine.client.bookmark_tag(session, ["case", "new"], untag=["OLD", "Case"])
    assert changed == saved | {"tags": ["case", "new"]}
    assert (
        box.run("bookmark", "tag", session, "a b", "--untag", "new").stdout == "Tags: case, a b\n"
    )
    assert "20 tags" in box.error("bookmark", "tag", session, *range(19))["message"]
    (box.state / "state.db").unlink()
    assert engine.client.bookmark_show(session)["tags"] == ["case", "a b"]


def test_a_deleted_bookmark_is_listed_brought_back_and_removed(box, engine):
    install(box, "claude/compact")
    engine.client.bookmark_save(session := main_session(engine), tags=["a"], summary="Mine.")
    [transcript] = box.home.glob(f".claude/projects/*/{session}.jsonl")
    transcript.unlink()
    before = engine.client.bookmark_list()

    assert "bookmark undelete" in box.run("bookmark", "delete", session).stdout
    assert "add --deleted" in box.run("bookmark", "list").stderr
    assert session in box.run("bookmark", "list", "--deleted").stdout
    assert f"undelete {session}" in box.error("bookmark", "restore", session)["message"]
    assert "Brought back" in box.run("bookmark", "undelete", session[:8]).stdout
    engine.client.bookmark_undelete(session)
    assert engine.client.bookmark_list() == before
    assert engine.client.bookmark_restore(session)["restored"] == [str(transcript)]

    engine.client.bookmark_delete(session, remove=True)
    box.run("bookmark", "delete", session, "--purge")
    assert files_in(box.state / "library") == {}
    assert engine.client.bookmark_list(deleted=True) == {"bookmarks": [], "total": 0}
    with pytest.raises(NotFound):
        engine.client.bookmark_undelete(session)


@pytest.mark.parametrize("agent_name", sorted(x.name for x in RECORDINGS.iterdir() if x.is_dir()))
def test_an_export_is_offered_exactly_where_it_works(box, engine, agent_name):
    homes = sorted(RECORDINGS.glob(f"{agent_name}/*/home"))
    chosen = next((x for x in homes if "subagent" in x.parent.name), homes[0])
    install(box, chosen.parent)
    sessions = engine.client.list(limit=4)["sessions"]
    assert sessions
    for session in (each["session_id"] for each in sessions):
        engine.client.bookmark_save(session)
        before = files_in(box.state / "library")
        obstacle = engine.client.bookmark_show(session).get("not_exportable")
        assert files_in(box.state / "library") == before
        try:
            copy = engine.client.bookmark_export(session, box.cwd, new_id=True)
        except WatchError as error:
            assert obstacle == str(error)
        else:
            assert obstacle is None and Path(copy["files"][0]).exists()


def test_a_next_step_is_in_the_words_of_the_face(box, engine):
    install(box, "codex/compact")
    engine.client.bookmark_save(session := main_session(engine))
    assert "Add --new-id" in box.error("bookmark", "export", session, box.cwd)["message"]
    with pytest.raises(WatchError, match="Set new_id"):
        engine.client.bookmark_export(session, box.cwd)
