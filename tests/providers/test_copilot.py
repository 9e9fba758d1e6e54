"""What is particular to Copilot CLI."""

import os
import shutil
import uuid

import pytest
from harness.conditions import linux_only
from providers.logs import Log, described, doctored, remembered, roles_matching, texts_with
from providers.reading import entries_of, gist, history, told
from providers.samples import Sample, age

from watchd.model import Compaction, Usage
from watchd.providers.copilot.provider import Copilot
from watchd.providers.copilot.workspace import details_in
from watchd.providers.parts.resuming import Unresumable
from watchd.system import processes

BASH = {"toolCallId": "c1", "name": "bash", "arguments": {"command": "touch marker"}}


class Session(Log):
    def __init__(self, box, root=None, session_id=None):
        self.id = session_id or str(uuid.uuid4())
        self.folder = (root or box.home / ".copilot") / "session-state" / self.id
        super().__init__(self.folder / "events.jsonl")
        self.event("session.start", sessionId=self.id, context={"cwd": str(box.cwd)})

    def event(self, kind, /, agent=None, **data):
        self.append(self.stamped(type=kind, data=data, **({"agentId": agent} if agent else {})))

    def prompt(self, text, **data):
        self.event("user.message", content=text, **data)

    def reply(self, text, *calls):
        self.event("assistant.turn_start")
        self.event("assistant.message", content=text, toolRequests=calls)

    def answer(self, text):
        self.reply(text)
        self.event("assistant.turn_end")

    def ask(self, request_id, command, **options):
        request = {"kind": "shell", "fullCommandText": command}
        self.event(
            "permission.requested", requestId=request_id, permissionRequest=request, **options
        )

    def lock(self, pid):
        (path := self.folder / f"inuse.{pid}.lock").write_text(str(pid))
        return path


@pytest.fixture
def copilot(box):
    session = Session(box)
    session.prompt("Go")
    return session


@pytest.fixture
def process(box):
    return box.start_program(["sleep", "600"])


def state_of(engine, session):
    return engine.armed(session.id)["targets"][0]["state"]


def test_permission_prompts_and_then_a_kill_wake_waits_in_the_daemon(box, copilot, process):
    copilot.lock(process.pid)
    waiter = box.start("wait", "on", f"pid:{process.pid}", "--until", "blocked,exit", "--follow")
    box.await_waits(1)

    copilot.reply("I need a command.", BASH)
    copilot.ask("r1", "touch marker")
    [first] = waiter.result()["events"]
    copilot.event("permission.completed", requestId="r1")
    copilot.ask("r2", "rm marker", agent="helper")
    [second] = waiter.result()["events"]
    [row] = box.json("ps", "--json")["sessions"]
    process.close()

    assert (first["reason"], first["excerpt"]) == ("permission", "touch marker")
    assert second["excerpt"] == "rm marker"
    assert (row["state"], row["pid"]) == ("blocked", process.pid)
    assert [event["kind"] for event in waiter.result()["events"]] == ["exit"]


def test_a_question_blocks_and_a_request_that_a_hook_settled_does_not(engine, copilot, process):
    copilot.lock(process.pid)
    copilot.ask("r1", "ls", resolvedByHook=True)
    assert state_of(engine, copilot) == "running"

    copilot.reply("", {"toolCallId": "q", "name": "ask_user", "arguments": {"question": "Tabs?"}})
    [event] = engine.wait(engine.arm(copilot.id, until=["blocked"]))["events"]
    assert (event["reason"], event["excerpt"]) == ("question", "Tabs?")


def test_without_a_lock_only_the_shutdown_record_is_an_exit(engine, copilot):
    assert state_of(engine, copilot) == "unknown"
    copilot.event("session.shutdown")
    assert state_of(engine, copilot) == "exited"
    copilot.event("session.resume")
    assert state_of(engine, copilot) == "idle"
    assert gist(copilot) == ["> Go", "[interrupted]"]


def test_a_pid_that_was_used_again_holds_nothing(engine, copilot, process, monkeypatch):
    monkeypatch.setattr(processes, "may_be_hidden", lambda _: False)
    lock = copilot.lock(process.pid)
    os.utime(lock, (then := lock.stat().st_mtime - 30, then))

    assert state_of(engine, copilot) == "exited"
    assert Copilot(str(copilot.folder.parents[1])).liveness.live_session_ids(0) == []


def test_a_stale_lock_does_not_hide_a_live_one(box, engine, copilot, process):
    dead = box.start_program(["sleep", "600"])
    copilot.lock(dead.pid)
    dead.close()
    copilot.lock(process.pid)

    assert state_of(engine, copilot) == "running"


def test_a_sandbox_around_us_gives_no_exit(engine, copilot, process, monkeypatch):
    copilot.lock(process.pid)
    process.close()
    monkeypatch.setenv("CODEX_SANDBOX", "1")

    armed = engine.armed(copilot.id, until=["exit"])

    assert armed["targets"][0]["state"] == "unknown"
    assert "hides its process" in armed["warnings"][0]


@linux_only
def test_a_sandbox_around_copilot_gives_no_exit(engine, copilot, process, monkeypatch):
    inner_pid, read = 999_999_999, processes.kernel.read
    nested = {f"{process.pid}/status": f"NSpid:\t{process.pid}\t{inner_pid}\n".encode()}
    monkeypatch.setattr(processes.kernel, "read", lambda path: nested.get(path) or read(path))
    copilot.lock(inner_pid)

    assert state_of(engine, copilot) == "running"
    process.close()
    assert state_of(engine, copilot) == "exited"


def test_a_command_below_the_holder_knows_its_session(engine, copilot):
    copilot.lock(os.getpid())
    engine.caller["pid"] = os.getpid()

    assert engine.armed("self")["targets"][0]["session_id"] == copilot.id


def test_a_subagent_in_the_background_outlives_the_turn(engine, copilot):
    copilot.event("subagent.started", agent="a", executionMode="background")
    copilot.answer("Started.")
    cursor = engine.arm(copilot.id, until=["idle"])
    assert history(engine, copilot.id)[-1]["background_work"]
    assert engine.look(cursor)["status"] == "waiting"

    copilot.event("subagent.completed", agent="a")
    assert engine.look(cursor)["status"] == "waiting"
    copilot.event("system.notification", content="Done", kind={"agentId": "a"})
    assert engine.look(cursor)["status"] == "waiting"
    copilot.answer("It is done.")
    assert engine.wait(cursor)["events"][0]["excerpt"] == "It is done."


@pytest.mark.parametrize(("start", "end"), [({}, {"cancelled": True}), ({"parentId": "b"}, {})])
def test_a_subagent_whose_end_wakes_nobody_leaves_the_session_idle(engine, copilot, start, end):
    copilot.event("subagent.started", agent="a", executionMode="background", **start)
    copilot.answer("Started.")
    cursor = engine.arm(copilot.id, until=["idle"])

    copilot.event("subagent.completed", agent="a", **end)

    assert engine.wait(cursor)["events"][0]["excerpt"] == "Started."


def test_tail_sees_no_gap_in_a_session_that_has_only_its_lock(box, copilot, process):
    (folder := copilot.folder.with_name(str(uuid.uuid4()))).mkdir()
    tail = box.start("tail", "--until", "message", "--json")
    box.await_clients(1)
    copilot.reply("One.", BASH)
    assert tail.result()["excerpt"] == "One."

    (folder / f"inuse.{process.pid}.lock").touch()
    for text in ("Two.", "Three."):
        (other := Session(box, session_id=str(uuid.uuid4()))).reply(text, BASH)
        assert tail.result().items() >= {"session_id": other.id, "excerpt": text}.items()


def test_steering_injected_text_and_chunks_stay_in_one_turn(copilot):
    copilot.prompt("A skill", source="skill-pdf")
    copilot.reply("Looking.", BASH)
    copilot.event("assistant.turn_end")
    copilot.prompt("Be brief", delivery="steering")
    copilot.event("assistant.turn_start")
    copilot.event("assistant.message", content="One", chunkIndex=0, chunkCount=2)
    copilot.event("assistant.turn_end")
    copilot.event("assistant.message", content="Two", chunkIndex=1, chunkCount=2)
    copilot.event("assistant.turn_end")

    assert gist(copilot)[2:] == ["Looking.", "> Be brief", "One", "Two", "[completed]"]


def test_autopilot_is_one_turn_that_ends_with_its_task(box, engine):
    session = Session(box)
    session.prompt("Go", agentMode="autopilot")
    session.answer("Half done.")
    session.prompt("Go on", isAutopilotContinuation=True)
    session.reply("", {"toolCallId": "t", "name": "task_complete"})
    session.event("session.task_complete", summary="All done.")
    session.event("tool.execution_complete", toolCallId="t")
    session.event("assistant.turn_end")
    age(box)

    events = history(engine, session.id)
    assert told(events) == ["Half done.", "[completed]"]
    assert events[-1]["excerpt"] == "All done."


def test_a_failure_says_its_kind(engine, copilot):
    copilot.event("session.error", errorType="quota", message="No requests left", statusCode=402)

    [end] = history(engine, copilot.id)
    assert end["failure"] == {"kind": "rate_limit", "message": "No requests left"}


def test_compaction_and_usage_are_noted():
    sample = Sample("copilot/compact")
    path = sample.folder / sample.sessions[0]["file"]

    assert [e.text for e in entries_of(path, Compaction)] == ["Summary of the demo conversation."]
    assert [(e.input_tokens, e.output_tokens) for e in entries_of(path, Usage)] == [(120, 12)] * 4


@pytest.mark.parametrize(
    ("yaml", "title"),
    [
        ("name: 'It''s: odd'\ncwd: /a\n", "It's: odd"),
        ('name: "Caf\\u00e9\\nbar"\r\n', "Café bar"),
        ("summary: |-\n  One\n\n  cwd: two\nid: x\n", "One cwd: two"),
        ("name: Long\n  and folded\n", "Long and folded"),
        ("name: null\n", None),
    ],
)
def test_a_title_is_read_however_it_is_quoted(tmp_path, yaml, title):
    (path := tmp_path / "workspace.yaml").write_text(yaml)

    assert details_in(str(path)).title == title


def test_a_new_name_is_seen_with_no_new_event(engine, copilot):
    described(engine, copilot.id)
    (copilot.folder / "workspace.yaml").write_text("name: Walrus work\nuser_named: true\n")

    assert described(engine, copilot.id)["title"] == "Walrus work"
    assert engine.armed("Walrus work")["targets"][0]["session_id"] == copilot.id


def test_the_variable_a_flat_file_and_a_stray_one_are_found(box, engine):
    session = Session(box, box.home / "elsewhere")
    stray = shutil.copy(session.path, box.home / "copy.jsonl")
    session.path.rename(f"{session.folder}.jsonl")

    by_id = engine.armed(session.id, env={"COPILOT_HOME": str(box.home / "elsewhere")})

    assert by_id["targets"] == engine.armed(str(stray))["targets"]
    assert by_id["targets"][0]["provider"] == "copilot"


def test_a_directory_is_expected_before_copilot_has_ever_run(box, engine):
    cursor = engine.arm(f"cwd:{box.cwd}", until=["turn_end"], expect=True)
    session = Session(box)
    session.prompt("Go")
    session.answer("Done.")

    assert engine.wait(cursor)["events"][0]["session_id"] == session.id


def test_a_rewind_is_a_gap(engine, copilot):
    before = copilot.path.read_bytes()
    copilot.answer("Done.")
    cursor = engine.arm(copilot.id, until=["turn_end"])
    copilot.path.write_bytes(before)

    assert engine.wait(cursor)["gap_reason"] == "truncated"


def test_its_instructions_are_memory(box, engine, copilot):
    (notes := box.cwd / ".github/copilot-instructions.md").parent.mkdir()
    notes.write_text("Feed the walrus.")

    assert remembered(engine, "walrus") == [str(notes)]


def test_it_resumes_and_cannot_fork():
    assert Copilot("/none").resuming.command("abc") == ("copilot", "--resume=abc")
    with pytest.raises(Unresumable, match="/fork"):
        Copilot("/none").resuming.command("abc", fork=True)


def test_damage_and_new_types_are_counted_and_stop_nothing(box, engine, copilot):
    with copilot.path.open("a") as file:
        file.write('{"type": "assistant.mess\n')
    copilot.event("session.novelty")
    copilot.answer("A walrus.")

    facts = doctored(box, "copilot")
    assert facts["damaged_sessions"] == [copilot.id]
    assert facts["unknown_records"] == {"session.novelty": 1}
    assert roles_matching(engine, "walrus") == ["assistant"]


def test_a_rewind_marks_the_turns_that_it_cut_off(engine, copilot):
    copilot.answer("A1")
    before = copilot.path.read_bytes()
    copilot.prompt("Q2")
    copilot.answer("A2")
    assert texts_with(engine, copilot.id, "rewound") == []
    copilot.path.write_bytes(before)
    copilot.prompt("Q3")
    copilot.answer("A3")
    assert texts_with(engine, copilot.id, "rewound") == ["Q2", "A2"]


def test_a_failed_call_is_marked(engine, copilot):
    copilot.reply("Looking.", BASH, BASH | {"toolCallId": "c2"})
    copilot.event(
        "tool.execution_complete", toolCallId="c1", success=True, result={"content": "Ok"}
    )
    error = {"message": "No such file"}
    copilot.event("tool.execution_complete", toolCallId="c2", success=False, error=error)
    assert texts_with(engine, copilot.id, "is_error") == ["No such file"]
