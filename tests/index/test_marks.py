"""What `show` says beyond the texts, as a session grows, is cut, is pruned or is read again."""

import json
import shutil
import sqlite3
from contextlib import closing

import pytest
from harness import ClaudeActor, until
from harness.mcp import McpClient
from index.asking import found, ids, page, texts
from providers.recorded import RECORDINGS
from providers.samples import SAMPLES, Sample

from watchd.model import ToolCall
from watchd.providers.codex.calls import patches_in_script
from watchd.providers.codex.effects import shows_failure
from watchd.providers.diffs import Patch, Replacement, edits_in

SECRET = "ghp_" + "aB3dE5gH7j" * 3 + "K9mN1p"
PATCH = "*** Begin Patch\n*** Update File: a.py\n@@\n-x\n+y\n*** Add File: b.py\n+z\n*** End Patch"
PATCHES = [Patch("a.py", "@@\n-x\n+y"), Patch("b.py", "+z")]


def marks(engine, session, field, **wanted):
    messages = page(engine, session, **wanted)["messages"]
    return [(each["text"], each[field]) for each in messages if field in each]


def rewound(engine, session):
    return [text for text, _ in marks(engine, session, "rewound")]


def chained_turn(claude, name, parent, **fields):
    """Its last record's id is its name."""
    asked = {"message": {"role": "user", "content": f"{name}?"}, "turnOrigin": "human"}
    claude.record("user", uuid=f"{name}-prompt", parentUuid=parent, **asked, **fields)
    reply = {"content": [{"type": "text", "text": f"{name}."}], "stop_reason": "end_turn"}
    claude.record("assistant", uuid=f"{name}-reply", parentUuid=f"{name}-prompt", message=reply)
    claude.record("system", uuid=name, parentUuid=f"{name}-reply", subtype="turn_duration")


def test_parallel_results_stand_under_their_calls_on_every_page(engine, agent):
    agent.prompt()
    calls = [agent.call(f"echo {number}") for number in range(3)]
    agent.result(calls[2], "two")
    assert len(texts(engine, agent.id, tools=True)) == 5
    agent.result(calls[0], "zero")
    agent.result(calls[1], "one")
    agent.finish()

    whole = page(engine, agent.id, tools=True)["messages"]
    assert [each["call_id"] for each in whole[1:-1]] == [key for key in calls for _ in range(2)]
    assert [each["text"] for each in whole[2:-1:2]] == ["zero", "one", "two"]
    assert [each["sequence"] for each in whole] == [1, 2, 6, 3, 7, 4, 5, 8]
    pages = (page(engine, agent.id, tools=True, offset=at, limit=1) for at in range(len(whole)))
    assert [each["messages"][0] for each in pages] == whole
    assert page(engine, agent.id, around=6, context=0)["messages"] == [whole[2]]


def test_a_failed_result_is_marked(engine, claude, codex):
    for agent in claude, codex:
        agent.prompt()
        agent.result(agent.call("true"), "Exit code: 0\nOutput:\nExit code: 1")
    block = {"type": "tool_result", "tool_use_id": claude.call("x"), "content": "No."}
    claude.record("user", message={"role": "user", "content": [block | {"is_error": True}]})
    call_id = codex.call("x")
    codex.event("item_completed", item={"type": "McpToolCall", "id": call_id, "status": "failed"})
    codex.result(call_id, "No.")

    for agent in claude, codex:
        assert marks(engine, agent.id, "is_error", tools=True) == [("No.", True)]


def test_a_failure_with_no_text_marks_its_call_and_takes_no_sequence(engine, claude):
    claude.prompt()
    for command, is_error in (("true", False), ("false", True), ("sync", False)):
        call = {"type": "tool_use", "id": "again", "name": "Bash", "input": {"command": command}}
        claude.record("assistant", message={"content": [call]})
        assert texts(engine, claude.id, tools=True)[-1].endswith(command)
        engine.restart()
        result = {"type": "tool_result", "tool_use_id": "again", "is_error": is_error}
        claude.record("user", message={"role": "user", "content": [result]})

    assert marks(engine, claude.id, "is_error", tools=True) == [("Bash\ncommand: false", True)]


@pytest.mark.parametrize(
    ("output", "has_failed"),
    [
        ("Chunk ID: 1a\nWall time: 0.1 seconds\nProcess exited with code 2\nOutput:\n", True),
        ("Chunk ID: 1a\nWall time: 0.1 seconds\nProcess exited with code 0\nOutput:\n", False),
        ("Wall time: 1 seconds\nOutput:\nProcess exited with code 2", False),
        ("Wall time: 1.2 seconds\naborted by user", True),
        ('{"output":"no","metadata":{"exit_code":1}}', True),
        ('{"output":"Exit code: 1","metadata":{"exit_code":0}}', False),
        ("apply_patch verification failed: no such file", True),
        ('Script completed\nOutput:\n{"chunk_id":"1","wall_time_seconds":1,"exit_code":3}', True),
        ("Plan updated", False),
    ],
)
def test_codex_says_in_an_outputs_first_lines_that_it_failed(output, has_failed):
    assert shows_failure(output) == has_failed


@pytest.mark.parametrize(
    ("name", "given", "edits"),
    [
        ("Edit", {"file_path": "a", "old_string": "x", "new_string": ""}, [("a", "x", "")]),
        ("edit", {"filePath": "a", "oldString": "x", "newString": "y"}, [("a", "x", "y")]),
        ("edit", {"path": "a", "edits": [{"oldText": "x", "newText": "y"}]}, [("a", "x", "y")]),
        ("create", {"path": "a", "file_text": "y"}, [("a", "", "y")]),
        ("apply_patch", PATCH, PATCHES),
        ("shell", {"command": ["apply_patch", PATCH]}, PATCHES),
        ("Bash", {"command": f"cat <<E\n{PATCH}\nE"}, []),
        ("Read", {"file_path": "a", "content": "y"}, []),
        ("Edit", {"file_path": 1, "edits": "x"}, []),
    ],
)
def test_each_agents_editing_calls_give_their_changes(name, given, edits):
    expected = [each if isinstance(each, Patch) else Replacement(*each) for each in edits]
    assert edits_in(ToolCall("1", None, name, given)) == expected


def test_a_patch_is_found_in_a_script():
    assert patches_in_script(f"await tools.apply_patch({json.dumps(PATCH)})") == PATCHES


def test_an_edit_is_masked_and_is_whole_where_the_text_is_cut(engine, claude, monkeypatch):
    claude.prompt()
    given = {"file_path": "/a.py", "old_string": "key = ''", "new_string": f"key = '{SECRET}'"}
    block = {"type": "tool_use", "id": "toolu_1", "name": "Edit", "input": given}
    claude.record("assistant", message={"content": [block]})

    [(text, [edit])] = marks(engine, claude.id, "edits", tools=True)
    assert (edit["path"], edit["old"]) == ("/a.py", "key = ''")
    assert SECRET not in text and text.endswith(f"new_string: {edit['new']}")
    assert marks(engine, claude.id, "edits", tools=True, characters=20) == [(text[:20], [edit])]
    [(_, [edit])] = marks(engine, claude.id, "edits", tools=True, reveal=True)
    assert edit["new"] == given["new_string"]
    monkeypatch.setattr("watchd.index.query.reading.transcript._CHARACTERS_WITH_EDITS", 30)
    assert marks(engine, claude.id, "edits", tools=True, characters=20) == []


def test_a_failure_takes_no_sequence_and_outlasts_its_file(engine, agent):
    agent.prompt("First.")
    agent.fail(f"API Error: 401 for {SECRET}")
    assert len(texts(engine, agent.id)) == 2
    lines = agent.path.read_text().splitlines(keepends=True)
    failed_turn = "".join(line for line in lines if "session_meta" not in line)
    agent.turn("Fine.", "Again.")

    shown = page(engine, agent.id)
    first, end, *rest = shown["messages"]
    assert [each["sequence"] for each in (first, *rest)] == [1, 2, 3]
    assert (end["role"], end["outcome"]) == ("system", "failed")
    assert end["text"].startswith("API Error: 401") and SECRET not in end["text"]
    assert (shown["total"], shown["session"]["message_count"]) == (4, 3)
    assert page(engine, agent.id, around=end["sequence"], context=0)["messages"] == [end]
    assert texts(engine, agent.id, around=50, context=0) == ["Fine."]

    before = texts(engine, agent.id)
    agent.path.write_text(agent.path.read_text().replace(failed_turn, ""))
    assert texts(engine, agent.id) == before
    agent.path.unlink()
    assert texts(engine, agent.id) == before


def test_a_reason_that_is_edited_out_leaves_the_index(box, engine, claude):
    claude.prompt("Ask the walrus.")
    claude.fail("API Error: no walrus")
    assert len(texts(engine, claude.id)) == 2
    edited = claude.path.read_text().replace("Ask the walrus.", "").replace("walrus", "…")
    claude.path.write_text(edited)
    for _ in range(2):
        engine.call("sync", force=True)
        assert texts(engine, claude.id) == ["API Error: no …"]
    assert not any(b"walrus" in x.read_bytes() for x in box.state.glob("index/index.db*"))


def test_a_turn_is_interrupted_only_once_its_process_is_seen_to_be_gone(engine, agent):
    agent.prompt()
    agent.call("sleep 100")
    assert marks(engine, agent.id, "outcome") == []
    agent.launch(*["busy"] if agent.provider == "claude" else [])
    assert marks(engine, agent.id, "outcome") == []
    agent.kill()
    ended = until(lambda: marks(engine, agent.id, "outcome"), "the turn's end")
    assert ended == [("The turn was interrupted.", "interrupted")]


def test_an_index_of_older_decoders_gets_the_marks_and_keeps_its_sequences(box, engine, claude):
    claude.prompt()
    first, second = claude.call("a"), claude.call("b")
    claude.result(first, "A")
    claude.result(second, "B")
    claude.fail()
    claude.turn()
    expected = page(engine, claude.id, tools=True)["messages"]
    with closing(sqlite3.connect(box.state / "index" / "index.db")) as db, db:
        db.execute("UPDATE sources SET notes = NULL, reading = 1, revision = 1")
        db.execute("UPDATE tools SET answers = NULL")
    engine.restart()

    assert page(engine, claude.id, tools=True)["messages"] == expected


@pytest.mark.parametrize("condition", [{"matching": "walrus"}, {"provider": "claude"}])
def test_a_pruned_reason_is_gone_for_good(box, engine, claude, condition):
    claude.prompt()
    claude.fail("API Error: walrus")
    assert engine.call("prune", remove=True, **condition)["entry_count"] == 1
    engine.call("sync", force=True)

    assert texts(engine, claude.id) == ["Go.", "The turn failed."] * ("matching" in condition)
    assert not any(b"walrus" in x.read_bytes() for x in box.state.glob("index/index.db*"))


@pytest.mark.parametrize("restarts", [False, True])
def test_rewinds_are_followed_as_they_are_written(engine, claude, restarts):
    def go_on(name, parent, **fields):
        if restarts:
            engine.restart()
        chained_turn(claude, name, parent, **fields)
        return [text for text in rewound(engine, claude.id) if text.endswith("?")]

    assert go_on("a", None) == go_on("b", "a") == go_on("c", "b") == []
    assert go_on("d", "a") == go_on("e", "d") == ["b?", "c?"]
    assert go_on("f", "b") == ["c?", "d?", "e?"]
    assert go_on("g", None) == go_on("h", "unheard of") == ["c?", "d?", "e?"]
    assert len(go_on("i", None, turnPosition={"turnIndex": 1})) == 8


def test_a_rewind_to_before_the_place_where_reading_went_on_is_followed(engine, claude):
    for number in range(1, 9):
        chained_turn(claude, str(number), str(number - 1), padding="x" * 100_000)
    assert rewound(engine, claude.id) == []
    engine.restart()
    chained_turn(claude, "again", "2")
    assert rewound(engine, claude.id) == [f"{n}{mark}" for n in range(3, 9) for mark in "?."]


def test_an_older_codex_rolls_turns_back_within_its_file(engine, codex):
    codex.turn("A1", "Q1").turn("A2", "Q2").turn("A3", "Q3")
    codex.event("thread_rolled_back", num_turns=2)
    codex.turn("A4", "Q4")
    assert rewound(engine, codex.id) == ["Q2", "A2", "Q3", "A3"]


def test_a_running_subagent_is_linked_from_its_call(box, engine, claude):
    claude.prompt()
    call_id, child = claude.call("delegate"), ClaudeActor(box, claude.id)
    child.path = claude.path.with_suffix("") / "subagents" / "agent-a1.jsonl"
    child.record("user", isSidechain=True, message={"role": "user", "content": "Count."})
    child.path.with_suffix(".meta.json").write_text(json.dumps({"toolUseId": call_id}))

    shown = page(engine, claude.id, tools=True)
    assert shown["session"]["subagents"] == [{"session_id": "agent-a1", "title": "Count."}]
    assert shown["messages"][1]["subagent_id"] == "agent-a1"


def test_a_notification_is_plain_words(engine, claude):
    claude.turn().prompt(
        "<task-notification>\n<task-id>b1</task-id>\n<status>failed</status>\n"
        "<summary>Build failed</summary>\n<result>See <b>walrus</b>.</result>\n"
        "<usage><tool_uses>2</tool_uses></usage>\n</task-notification>"
    )
    assert texts(engine, claude.id, last=1) == [
        "Build failed\n\nSee <b>walrus</b>.\n\nTask id: b1\nStatus: failed\nUsage: tool_uses 2"
    ]
    assert found(engine, "walrus") == [claude.id]


@pytest.mark.parametrize("name", ["claude/api-error", "opencode/v2-api-error"])
def test_a_bookmark_has_the_marks_without_its_transcript_or_the_index(box, engine, name):
    if name in SAMPLES:
        Sample(name).lay_out(box)
    else:
        shutil.copytree(RECORDINGS / name / "home", box.home, dirs_exist_ok=True)
    [session] = ids(engine.call("list"))
    before = page(engine, session, tools=True)["messages"]
    engine.call("bookmark_save", session=session)
    for folder in (box.home / ".claude/projects", box.home / ".local", box.state / "index"):
        shutil.rmtree(folder, ignore_errors=True)
    engine.restart()

    shown = page(engine, session, tools=True)
    assert shown["session"]["from_bookmark"] and shown["messages"] == before
    assert [each["outcome"] for each in before if "outcome" in each] == ["failed"]


def test_a_large_session_that_is_not_indexed_yet_is_waited_for(engine, claude, monkeypatch):
    monkeypatch.setattr("watchd.index.ingest.indexer.BULK_BYTES", 0)
    monkeypatch.setattr("watchd.index.access.LARGE_SESSION_BYTES", 0)
    first = page(engine, claude.turn().id, page_bytes=1)
    assert ([each["text"] for each in first["messages"]], first["next_offset"]) == (["Go."], 1)


def test_a_model_gets_the_marks_and_no_edits(box, claude):
    claude.prompt()
    given = {"file_path": "/a.py", "content": "pass"}
    block = {"type": "tool_use", "id": "toolu_1", "name": "Write", "input": given}
    claude.record("assistant", message={"content": [block]})
    claude.result("toolu_1", "Written.")
    claude.fail()

    shown = McpClient(box).call("get_session_messages", session_id=claude.id, include_tools=True)
    _, call, result, end = shown["messages"]
    assert (call["call_id"], result["call_id"], end["outcome"]) == ("toolu_1", "toolu_1", "failed")
    assert "edits" not in call
