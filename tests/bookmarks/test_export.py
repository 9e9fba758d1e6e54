"""Moving a conversation to another project."""

import json
from pathlib import Path

import pytest
from bookmarks.shelves import add_subagent, files_in, install, main_session, records_of, said
from index.asking import found, ran

from watchd.errors import InvalidArgument
from watchd.providers.claude.export import slug_of
from watchd.providers.rewriting import Relocation, rename_ids, rewrite_lines

MOVE = Relocation("/app", "/new é")


def export(engine, session, directory, **options):
    engine.call("bookmark_save", session=session)
    return engine.call("bookmark_export", session=session, directory=str(directory), **options)


def moved(record, move=MOVE):
    return json.loads(b"".join(rewrite_lines([json.dumps(record).encode()], move, {"old": "new"})))


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ({"cwd": "/app", "sessionId": "old"}, {"cwd": "/new é", "sessionId": "new"}),
        ({"input": {"file_path": "/app/a b.py"}}, {"input": {"file_path": "/new é/a b.py"}}),
        ({"roots": ["/app2", "/app/x"]}, {"roots": ["/app2", "/new é/x"]}),
        ({"backups": {"/app/x": 1}}, {"backups": {"/new é/x": 1}}),
        ({"cwd": "file:///app/x"}, {"cwd": "file:///new%20%C3%A9/x"}),
        ({"arguments": '{"workdir": "/app"}'}, {"arguments": '{"workdir": "/new é"}'}),
    ],
)
def test_paths_and_ids_are_rewritten(before, after):
    assert moved(before) == after


@pytest.mark.parametrize(
    "record",
    [
        {"cwd": "/app2", "path": "/x/app/y", "file": "/app.py"},
        {"text": "Look at /app/x", "content": "/app/x", "lastPrompt": "old"},
        {"note": "/app/x is broken", "paths": "/app/x\n/app/y"},
        {"command": "/app/run.sh", "text": 'It says "cwd": "/app" there'},
    ],
)
def test_prose_and_other_directories_are_not(record):
    assert moved(record) == record


@pytest.mark.parametrize(
    "briefing",
    [
        "<environment_context>\n  <cwd>{}</cwd>\n</environment_context>",
        "<environment_context>\nCurrent working directory: {}\n</environment_context>",
        "<system-reminder>\n# Environment\n - Primary working directory: {}\n</system-reminder>",
        "<cwd>\n{}\n</cwd>",
    ],
)
def test_the_directory_that_the_model_was_told_changes(briefing):
    before, after, other = ({"text": briefing.format(x)} for x in ("/app", "/new é", "/app2"))
    assert moved(before) == moved(before, MOVE._replace(rewrites_paths=False)) == after
    assert moved(other) == other
    assert moved(quoting := {"text": f"Explain {before['text']}"}) == quoting


def test_without_paths_only_the_directory_changes():
    record = moved({"cwd": "/app", "path": "/app/x"}, MOVE._replace(rewrites_paths=False))
    assert record == {"cwd": "/new é", "path": "/app/x"}


def test_every_other_byte_stays():
    line = b'\0{ "n":1.0e3, "a":"\\ud83d\xff", "cwd" : "/app"}{"path":"/app\xff","cut\r\n'
    assert list(rewrite_lines([line], MOVE, {})) == [line.replace(b'"/app"', '"/new é"'.encode())]


def test_claudes_folder_for_a_directory():
    assert slug_of("/a.b c_d/é🚀") == "-a-b-c-d----"


def test_a_copy_is_a_session_of_its_own(engine, agent, other):
    before = files_in(agent.turn(f"It is in {agent.cwd}/x.").root)
    done = export(engine, agent.id, other, new_id=True)
    (path,) = done["files"]
    assert agent.id not in json.dumps(records_of(path))
    assert engine.call("resume", session=done["session_id"])["cwd"] == str(other)
    assert said(engine, done["session_id"]) == said(engine, agent.id)
    assert before.items() < files_in(agent.root).items()


@pytest.mark.parametrize("recording", ["claude/subagent", "codex/subagent"])
def test_a_copy_has_subagents_of_its_own(box, engine, other, recording):
    def subagents():
        found = engine.call("list")["sessions"]
        return {x["parent_id"]: x["session_id"] for x in found if "parent_id" in x}

    install(box, recording)
    [(parent, old)] = subagents().items()
    before = said(engine, old, tools=True)
    done = export(engine, parent, other, new_id=True)

    new = subagents()[done["session_id"]]
    assert (new != old, len(new), subagents()[parent]) == (True, len(old), old)
    assert said(engine, old, tools=True) == before
    assert len(said(engine, new, tools=True)) == len(before)
    for path in done["files"]:
        assert old.removeprefix("agent-") not in path + Path(path).read_text()


def test_a_subagents_id_changes_in_text_but_not_in_signed_thinking():
    line = b'{"thinking":"Ask \\"a1b2c3d\\"","text":"id:\\na1b2c3d, not 0a1b2c3d"}'
    moved = b'{"thinking":"Ask \\"a1b2c3d\\"","text":"id:\\na999999, not 0a1b2c3d"}'
    assert list(rename_ids([line], {"a1b2c3d": "a999999"})) == [moved]


def test_a_long_tool_result_is_named_where_its_copy_lies(engine, claude, other):
    def record(path):
        text = f"See /etc/x and '{path}'. Full output saved to: {path}\n\nPreview"
        return {"message": {"content": text}, "toolUseResult": {"persistedOutputPath": str(path)}}

    (result := claude.turn().path.with_suffix("") / "tool-results/a.txt").parent.mkdir(parents=True)
    result.write_text("Long.")
    anothers = str(result).replace(claude.id, "another")
    for path in (result, f"/Users/Zoë B/{result.relative_to(claude.root.parent)}", anothers):
        claude.record("user", **record(path))
    transcript, copy = export(engine, claude.id, other, new_id=True)["files"]
    found = [{key: each[key] for key in record("")} for each in records_of(transcript)[-3:]]
    assert found == [record(copy), record(copy), record(anothers)]


def test_a_repeat_adds_nothing(engine, agent, other):
    options = {"new_id": True, "attempt": "once", "at": 1.8e9}
    first, files = export(engine, agent.turn().id, other, **options), files_in(agent.root)
    assert export(engine, agent.id, other, **options) == first
    assert files_in(agent.root) == files


def test_the_same_id_overwrites_nothing(engine, claude, codex, other):
    add_subagent(claude.turn())
    done = export(engine, claude.id, other)
    assert [records_of(path)[0]["cwd"] for path in done["files"]] == [str(other)] * 2
    assert "has the same id" in done["warnings"][0]

    before = files_in(codex.turn().root)
    with pytest.raises(InvalidArgument, match="Set new_id"):
        export(engine, codex.id, other)
    assert files_in(codex.root) == before


def test_a_rewound_thread_becomes_one_rollout_without_the_dropped_turns(box, engine, other):
    install(box, "codex/rewind-twice")
    (path,) = export(engine, main_session(engine), other, new_id=True)["files"]
    text = json.dumps(records := records_of(path))
    assert [each["ordinal"] for each in records] == list(range(len(records)))
    assert text.count("session_meta") == 1
    assert ("None yet." in text, "SQLite." in text, "history_base" in text) == (True, False, False)


@pytest.mark.parametrize("recording", ["codex/subagent", "claude/subagent", "pi/plain"])
def test_nothing_is_left_of_the_old_directory(box, engine, other, recording):
    install(box, recording)
    done = export(engine, main_session(engine), other, new_id=True)
    transcripts = [path for path in done["files"] if path.endswith(".jsonl")]
    assert len(transcripts) == 1 + ("subagent" in recording)
    assert '"/tmp/demo/app' not in json.dumps(list(map(records_of, transcripts)))
    assert engine.call("resume", session=done["session_id"])["cwd"] == str(other)


def test_what_cannot_be_moved_is_refused(box, engine, other):
    install(box, "gemini/two-turns-tool")
    with pytest.raises(InvalidArgument, match="cannot move it"):
        export(engine, session := main_session(engine), other)
    with pytest.raises(InvalidArgument, match="is not a directory"):
        export(engine, session, other / "missing")


def test_what_was_pruned_stays_out_of_a_copy(engine, agent, other):
    ran(agent.turn("The walrus.", "A walrus?").turn("The heron."), "echo walrus", "walrus")
    if agent.provider == "claude":
        subagent = add_subagent(agent)
        [blank] = records_of(subagent)
        records = ({"uuid": x, "message": {"content": x}} for x in ("An otter.", "A walrus too."))
        subagent.write_text("".join(json.dumps(blank | x) + "\n" for x in records))
    engine.call("bookmark_save", session=agent.id)
    engine.call("prune", matching="walrus", remove=True)
    copy = export(engine, agent.id, other, new_id=True)["session_id"]
    assert found(engine, "walrus") == []
    assert len(found(engine, "otter")) == 2 * (agent.provider == "claude")
    assert said(engine, copy, tools=True) == said(engine, agent.id, tools=True)
    assert "walrus" not in json.dumps(engine.call("list"))


def test_it_warns_of_later_messages_that_only_the_index_has(engine, agent, other):
    engine.call("bookmark_save", session=agent.turn("A walrus.", "A walrus?").turn().id)
    agent.skew = 5
    assert "Later." in said(engine, agent.turn("Later.").id)
    agent.path.unlink()
    engine.call("prune", matching="walrus", remove=True)
    assert "gone on" in export(engine, agent.id, other, new_id=True)["warnings"][0]


@pytest.mark.parametrize("recording", ["claude/subagent", "codex/subagent"])
def test_pruned_text_that_names_a_subagent_stays_out_too(box, engine, other, recording):
    install(box, recording)
    engine.call("bookmark_save", session=(session := main_session(engine)))
    engine.call("prune", session=session, remove=True)
    engine.call("bookmark_export", session=session, directory=str(other), new_id=True)
    assert engine.call("list")["sessions"] == []


def test_a_bookmark_stays_with_the_original_beside_a_copy_of_the_same_id(engine, claude, other):
    def state():
        engine.call("sync")
        shown = engine.call("bookmark_show", session=claude.id)
        return shown["cwd"], shown["message_count"], shown.get("behind", False)

    [copy] = export(engine, claude.turn("First.").id, other)["files"]
    assert state() == (claude.cwd, 2, False)
    claude.turn("Second.")
    assert state() == (claude.cwd, 4, False)
    claude.path = Path(copy)
    claude.turn("Third.").turn("Fourth.")
    assert state() == (claude.cwd, 4, True)
