"""What is particular to Gemini CLI, in both of its formats."""

import hashlib
import json
import shutil
import time
import uuid

import pytest
from providers.logs import Log, described, doctored, remembered, roles_matching, texts_with
from providers.reading import EVERYTHING, entries_of, events_after, gist, history, told
from providers.recorded import RECORDINGS
from providers.samples import Sample, age

from watchd.errors import Unavailable, UnsupportedCondition
from watchd.model import Compaction, Usage
from watchd.providers.gemini.provider import Gemini
from watchd.providers.parts.resuming import Unresumable

SHELL = {"id": "c1", "name": "run_shell_command", "args": {"command": "ls narwhals"}}
RESPONSE = [{"functionResponse": {"id": "c1", "response": {"output": "two walruses"}}}]
RAN = SHELL | {"status": "success", "result": RESPONSE}
TOUCH = {"$set": {"lastUpdated": "2026-01-02T03:04:05.678Z"}}


class Session(Log):
    def __init__(self, box, home=None, suffix=".jsonl"):
        self.id = str(uuid.uuid4())
        self.project = (home or box.home) / ".gemini/tmp/app"
        super().__init__(self.project / f"chats/session-2026-01-02T03-04-{self.id[:8]}{suffix}")
        (self.project / ".project_root").write_text(str(box.cwd))
        self.header = {"sessionId": self.id, "projectHash": "0" * 64}

    def begin(self, prompt="Go"):
        self.append(self.header, self.user("<session_context>\n</session_context>"), TOUCH)
        self.append(self.user(prompt), TOUCH)
        return self

    def user(self, text):
        return self.stamped(type="user", content=[{"text": text}])

    def model(self, text, **fields):
        return self.stamped(type="gemini", content=text, model="m", **fields)

    def rewrite(self, *messages, **fields):
        self.path.write_text(json.dumps(self.header | {"messages": messages} | fields, indent=2))


@pytest.fixture
def gemini(box):
    return Session(box).begin()


@pytest.fixture
def old(box):
    return Session(box, suffix=".json")


def test_a_wait_in_the_daemon_finds_a_file_that_was_empty_and_passes_over_a_tool_step(box):
    session = Session(box)
    session.path.touch()
    waiter = box.start("wait", "on", session.id, "--expect", "--until=turn_end")
    box.await_waits(1)

    step = session.begin().model("Looking.")
    session.append(step, TOUCH, step | {"toolCalls": [SHELL]}, step | {"toolCalls": [RAN]})
    session.append(session.stamped(type="user", content=RESPONSE), session.model("Two."))

    [end] = waiter.result()["events"]
    assert (end["outcome"], end["excerpt"], end["inferred"]) == ("completed", "Two.", True)


def test_tool_text_is_found_once_though_written_often(engine, gemini):
    step = gemini.model("Looking.")
    gemini.append(step, *(step | {"toolCalls": [call]} for call in (SHELL, RAN, RAN)))
    gemini.append(gemini.stamped(type="user", content=RESPONSE))

    assert roles_matching(engine, "narwhals") == roles_matching(engine, "walruses") == ["tool"]


def test_what_the_user_does_after_an_answer_changes_no_outcome(gemini):
    prompt, reply = gemini.user("More"), gemini.model("Done.")
    gemini.append(prompt, reply)
    gemini.skew = 30
    gemini.append(gemini.stamped(type="error", content="Unknown command: /oops"))
    gemini.append({"$rewindTo": prompt["id"]}, {"$set": {"messages": [prompt, reply]}})
    gemini.append(gemini.user("Again"), reply)

    assert gist(gemini)[2:] == ["> More", "Done.", "[completed]", "> Again"]


def test_a_result_that_is_taken_back_unanswered_is_a_failure(box, engine, gemini):
    result = gemini.stamped(type="user", content=RESPONSE)
    gemini.append(gemini.model("", toolCalls=[RAN]), result)
    gemini.append({"$patch": {"removeIds": [result["id"]]}})
    age(box)

    assert told(history(engine, gemini.id)) == ["[failed]"]


@pytest.mark.parametrize(
    "request_to_go_on",
    [
        "System: Potential loop detected. Details: Repeating content detected.",
        "[System: You successfully executed a tool but returned an empty response.]",
    ],
)
def test_geminis_own_request_to_go_on_joins_the_turn(box, engine, gemini, request_to_go_on):
    gemini.append(gemini.model("", toolCalls=[RAN]), gemini.stamped(type="user", content=RESPONSE))
    gemini.append(gemini.user(request_to_go_on), gemini.model("Done."))
    age(box)

    assert [each["outcome"] for each in history(engine, gemini.id) if "outcome" in each] == [
        "completed"
    ]


def test_a_failure_says_its_kind(engine, gemini):
    gemini.append(gemini.stamped(type="error", content='[API Error: {"error":{"code":429}}]'))

    assert history(engine, gemini.id)[0]["failure"]["kind"] == "rate_limit"


def test_a_compaction_within_a_turn_is_no_prompt_and_no_end(gemini):
    result = gemini.stamped(type="user", content=RESPONSE)
    gemini.append(gemini.model("", toolCalls=[RAN]), result, {"$set": {"sessionId": gemini.id}})
    gemini.append(gemini.user("The gist"), gemini.stamped(type="gemini", content="Got it."))
    gemini.append(gemini.user("Go"), {"$patch": {"removeIds": [result["id"]]}})
    gemini.append(gemini.model("Done.", tokens={"input": 5, "output": 2, "thoughts": 1}))

    assert gist(gemini) == ["> Go", "Done."]
    assert [each.text for each in entries_of(gemini.path, Compaction)] == ["The gist"]
    assert [(e.input_tokens, e.output_tokens) for e in entries_of(gemini.path, Usage)] == [(5, 3)]


def test_a_prompt_straight_after_a_resume_is_no_summary(gemini):
    gemini.append({"$set": {"sessionId": gemini.id}}, gemini.user("Again"), TOUCH)

    assert gist(gemini) == ["> Go", "[interrupted]", "> Again"]


def test_a_subagent_has_one_turn_and_its_parents_directory(box, engine):
    (sample := Sample("gemini/subagent")).lay_out(box)
    child = sample.subagents[0]["id"]
    path = box.home / sample.subagents[0]["file"].removeprefix("home/")
    done = {"id": "c", "name": "complete_task", "args": {"result": "One."}, "status": "success"}
    Log(path).append({"id": "z", "type": "gemini", "model": "m", "toolCalls": [done]})

    ends = [event for event in history(engine, child) if event["kind"] == "turn_end"]
    assert [(end["outcome"], end["excerpt"]) for end in ends] == [("completed", "One.")]
    assert described(engine, child)["cwd"] == "/tmp/demo/app"


@pytest.mark.parametrize("suffix", [".json", ".jsonl"])
@pytest.mark.parametrize(("seconds", "ends"), [(20, []), (70, ["[completed]"])])
def test_where_calls_come_late_only_a_minute_of_silence_ends_a_turn(
    box, engine, suffix, seconds, ends
):
    session = Session(box, suffix=suffix)
    session.skew = -seconds
    messages = session.user("Go"), session.model("Looking.")
    if suffix == ".json":
        session.rewrite(*messages)
    else:
        session.append(session.header, {"$set": {"messages": []}}, *messages)
    age(box, seconds)

    assert told(history(engine, session.id)) == ["Looking.", *ends]
    assert any("60 s" in each for each in engine.armed(session.id)["warnings"])


def test_a_current_log_is_warned_only_of_a_kill(engine, gemini):
    [warning, cure] = engine.armed(gemini.id, until=["turn_end"])["warnings"]
    assert "a kill would go unnoticed" in warning
    assert "`ccwatch install gemini`" in cure
    assert engine.armed(gemini.id, until=["turn_end"], stalled="5m")["warnings"] == []


def test_a_half_written_document_is_no_gap_and_no_place_to_arm(engine, old):
    messages = old.user("Go"), old.model("One.")
    old.rewrite(*messages)
    cursor = engine.arm(old.id, until=EVERYTHING)
    old.path.write_bytes(old.path.read_bytes()[:-40])
    engine.restart()

    assert engine.look(cursor)["status"] == "waiting"
    with pytest.raises(Unavailable, match="half written"):
        engine.arm(old.id)
    old.rewrite(*messages, old.model("Two."))
    assert told(events_after(engine, cursor)) == ["Two."]


def test_a_cursor_follows_a_document_into_its_twin(engine, old):
    messages = old.user("Go"), old.model("Looking.", toolCalls=[RAN]), old.model("One.")
    old.rewrite(*messages)
    cursor = engine.arm(old.id, until=["message"])
    twin = Log(old.path.with_suffix(".jsonl"))
    twin.append(old.header, messages[0])
    assert engine.look(cursor)["status"] == "waiting"

    twin.append(*messages[1:], {"$set": {"sessionId": old.id}}, TOUCH)
    twin.append(old.user("Again"), old.model("Two."))
    assert told(events_after(engine, cursor)) == ["Two."]
    assert roles_matching(engine, "Looking") == ["assistant"]

    old.path.unlink()
    engine.restart()
    assert engine.wait(cursor)["gap_reason"] == "replaced"
    assert roles_matching(engine, "Looking") == ["assistant"]


def test_a_title_that_comes_later_is_seen_in_both_formats(engine, gemini, old):
    old.rewrite(prompt := old.user("Go"))
    described(engine, old.id)
    old.rewrite(prompt, summary="Old work")
    gemini.append({"$set": {"summary": "New work"}})

    assert [described(engine, x.id)["title"] for x in (old, gemini)] == ["Old work", "New work"]


@pytest.mark.parametrize("folder", ["app", hashlib.sha256(b"/my/app").hexdigest()])
def test_the_list_of_projects_gives_the_directory_too(box, engine, gemini, folder):
    (gemini.project / ".project_root").unlink()
    gemini.project.rename(gemini.project.with_name(folder))
    (box.home / ".gemini/projects.json").write_text('{"projects": {"/my/app": "app"}}')

    assert described(engine, gemini.id)["cwd"] == "/my/app"


def test_a_directory_is_expected_in_a_home_that_the_variable_names(box, engine):
    env = {"GEMINI_CLI_HOME": str(box.home / "elsewhere")}
    cursor = engine.arm(f"cwd:{box.cwd}", expect=True, until=["message"], env=env)
    session = Session(box, box.home / "elsewhere").begin()
    session.append(session.model("Done."))

    assert engine.wait(cursor, env=env)["events"][0]["session_id"] == session.id


def test_stray_files_are_read_and_no_other_agents_is_claimed(box, engine, gemini, old):
    old.rewrite(old.user("Go"))
    for session in (gemini, old):
        stray = shutil.copy(session.path, box.home / f"copy{session.path.suffix}")
        assert engine.armed(str(stray))["targets"][0]["session_id"] == session.id

    others = [p for p in RECORDINGS.rglob("*.json*") if p.is_file() and ".gemini" not in p.parts]
    assert others
    assert [path for path in others if Gemini.standalone_id_of(str(path))] == []


@pytest.mark.parametrize("condition", ["blocked", "exit"])
def test_what_it_does_not_record_is_refused(engine, gemini, condition):
    with pytest.raises(UnsupportedCondition, match="--stalled"):
        engine.arm(gemini.id, until=[condition])


def test_its_notes_are_memory(box, engine, gemini):
    (notes := box.cwd / "GEMINI.md").write_text("Feed the walrus.")

    assert remembered(engine, "walrus") == [str(notes)]


def test_a_main_session_resumes_and_nothing_forks(box):
    (sample := Sample("gemini/subagent")).lay_out(box)
    (provider := Gemini(str(box.home / ".gemini"))).refresh(time.monotonic())
    child, parent = sample.subagents[0]["id"], sample.subagents[0]["parent"]

    assert provider.resuming.command(parent) == ("gemini", "--resume", parent)
    with pytest.raises(Unresumable, match="cannot fork"):
        provider.resuming.command(parent, fork=True)
    with pytest.raises(Unresumable, match=parent):
        provider.resuming.command(child)


def test_damage_is_counted_and_stops_nothing(box, engine, gemini, old):
    old.rewrite(old.user("Go"))
    old.path.write_bytes(old.path.read_bytes()[:-40])
    (ruined := Session(box)).path.write_text("rubbish\n")
    gemini.append(gemini.model("A walrus."))
    age(box)

    assert set(doctored(box, "gemini")["damaged_sessions"]) == {old.id, ruined.path.stem}
    assert roles_matching(engine, "walrus") == ["assistant"]


def test_tail_leaves_out_an_end_that_had_held_before_it_began(box, gemini):
    gemini.append(gemini.model("Old news."))
    age(box, 20)
    tail = box.start("tail", "--json")
    box.await_clients(1)
    Session(box).begin().append(gemini.stamped(type="error", content="[API Error: 500]"))
    assert tail.result()["outcome"] == "failed"

    gemini.append(gemini.user("Again"), gemini.model("Fresh."))

    assert tail.result()["excerpt"] == "Fresh."


def test_a_rewind_marks_the_turns_from_its_prompt_on(engine, gemini):
    second = gemini.user("Q2")
    gemini.append(gemini.model("A1"), second, gemini.model("A2"))
    gemini.append(gemini.user("Q3"), gemini.model("A3"))
    assert texts_with(engine, gemini.id, "rewound") == []
    gemini.append({"$rewindTo": second["id"]}, gemini.user("Q4"), gemini.model("A4"))
    assert texts_with(engine, gemini.id, "rewound") == ["Q2", "A2", "Q3", "A3"]


def test_a_failed_call_is_marked(engine, gemini):
    refusal = [{"functionResponse": {"id": "c2", "response": {"error": "No such file"}}}]
    failed = SHELL | {"id": "c2", "status": "error", "result": refusal}
    gemini.append(gemini.model("", toolCalls=[RAN, failed]))
    assert texts_with(engine, gemini.id, "is_error") == ["No such file"]


@pytest.mark.parametrize(
    ("output", "has_failed"),
    [
        ("Output: (empty)\nExit Code: 1\nProcess Group PGID: 25", True),
        ("Output: ok\nProcess Group PGID: 35", False),
        ("Output: a log\nExit Code: 1\nmore\nProcess Group PGID: 35", False),
        ("Output: a\nExit Code: 0\nSignal: (none)\nProcess Group PGID: 35", False),
        ("Output: a\nExit Code: (none)\nSignal: 9\nProcess Group PGID: 35", True),
    ],
)
def test_a_command_that_exits_with_an_error_is_marked(engine, gemini, output, has_failed):
    text = f"<untrusted_context>\n{output}\n</untrusted_context>"
    result = [{"functionResponse": {"id": "c1", "response": {"output": text}}}]
    gemini.append(gemini.model("", toolCalls=[RAN | {"result": result}]))
    assert texts_with(engine, gemini.id, "is_error") == [text] * has_failed
