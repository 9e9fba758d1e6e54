"""What is particular to pi."""

import json
import os
import subprocess
import time
import uuid

import pytest
from harness import until
from providers.logs import Log, described, doctored, remembered, roles_matching, texts_with
from providers.reading import entries_of, gist, history, reader_of, steps_of, told
from providers.samples import Sample, age

from watchd.errors import UnsupportedCondition
from watchd.model import Compaction, Usage
from watchd.providers.kit.presence_records import record
from watchd.providers.parts.permissions import Reach
from watchd.providers.pi.guards import guards_in
from watchd.providers.pi.provider import Pi
from watchd.util.times import format_time

BASH = {"type": "toolCall", "id": "c1", "name": "bash", "arguments": {"command": "ls narwhals"}}


class Session(Log):
    def __init__(self, box, folder=None, name=None, session_id=None):
        self.id = session_id or str(uuid.uuid4())
        folder = folder or box.home / ".pi/agent/sessions/--app--"
        super().__init__(folder / (name or f"2026-01-02T03-04-05-678Z_{self.id}.jsonl"))
        self.append(self.stamped(type="session", id=self.id, cwd=str(box.cwd)))

    def message(self, role, content, **fields):
        record = self.stamped(type="message", message={"role": role, "content": content, **fields})
        self.append(record)
        return record["id"]

    def reply(self, text, stop="stop", *blocks, **fields):
        content = [{"type": "text", "text": text}, *blocks]
        return self.message("assistant", content, stopReason=stop, **fields)

    def run_tool(self):
        self.reply("Looking.", "toolUse", BASH)
        self.message("toolResult", [{"type": "text", "text": "two walruses"}], toolCallId="c1")


@pytest.fixture
def pi(box):
    session = Session(box)
    session.message("user", "Go")
    return session


def hold_of(session):
    steps_of(reader := reader_of(session.path))
    return (proposal := reader.turns.current.proposal) and proposal.hold


def test_a_wait_in_the_daemon_passes_over_a_retry_and_wakes_at_the_failure(box, pi):
    waiter = box.start("wait", "on", pi.id, "--until=turn_end")
    box.await_waits(1)

    failed = {"role": "assistant", "stopReason": "error", "errorMessage": "503", "durationMs": 1}
    attempt = pi.stamped(type="message", message=failed)
    pi.append(attempt, pi.stamped(type="context_edit", targetId=attempt["id"], replacement=None))
    pi.reply("", "error", errorMessage="429: Slow down", durationMs=1)

    [end] = waiter.result()["events"]
    assert end["failure"] == {"kind": "rate_limit", "message": "429: Slow down"}


def test_an_attempt_that_was_taken_back_ends_the_turn_only_if_none_follows(box, engine, pi):
    attempt = pi.reply("Cut o", "length")
    pi.append(pi.stamped(type="context_edit", targetId=attempt, replacement=None))
    age(box)

    assert told(history(engine, pi.id)) == ["Cut o"]

    pi.message("user", "Never mind.")  # It gave up, with no other try.
    [end] = [each for each in history(engine, pi.id) if each["kind"] == "turn_end"]
    assert (end["outcome"], "output limit" in end["failure"]["message"]) == ("failed", True)


@pytest.mark.parametrize(
    ("fields", "hold"),
    [
        ({"errorMessage": "503: down", "durationMs": 7}, 0.5),
        ({"errorMessage": "503: down"}, 60),
        ({"errorMessage": "400: no such model"}, 0.5),
    ],
)
def test_a_version_that_gives_no_hint_of_a_retry_is_given_longer(pi, fields, hold):
    pi.reply("", "error", **fields)

    assert hold_of(pi) == hold


def test_a_stop_with_a_call_is_no_end(pi):
    pi.reply("Looking.", "stop", BASH)

    assert (gist(pi), hold_of(pi)) == (["> Go", "Looking."], None)


def test_steering_joins_the_turn_and_a_prompt_after_a_kill_does_not(pi):
    typed_at = int(time.time() * 1000) - 5000
    pi.run_tool()
    pi.message("user", "Be brief", timestamp=typed_at)
    pi.run_tool()
    pi.skew = 600
    pi.message("user", "Again")

    assert gist(pi) == ["> Go", "Looking.", "> Be brief", "Looking.", "[interrupted]", "> Again"]


def test_tool_text_and_the_users_own_commands_are_found(engine, pi):
    pi.run_tool()
    pi.message("bashExecution", None, command="cat log", output="three orcas")

    for word in ("narwhals", "walruses", "orcas"):
        assert roles_matching(engine, word) == ["tool"]


def test_a_fork_has_its_own_name_and_is_no_subagent(box, engine):
    (sample := Sample("pi/fork")).lay_out(box)

    fork = described(engine, sample.sessions[1]["id"])
    assert (fork["title"], fork.get("parent_id")) == ("Forked demo", None)


def test_compaction_and_usage_are_noted():
    sample = Sample("pi/compact")
    path = sample.folder / sample.sessions[0]["file"]

    assert len(entries_of(path, Compaction)) == 1
    assert sum(each.input_tokens for each in entries_of(path, Usage)) == 720


@pytest.mark.parametrize(
    ("variable", "below"),
    [("PI_CODING_AGENT_DIR", "sessions/--app--"), ("PI_CODING_AGENT_SESSION_DIR", "")],
)
def test_each_variable_is_followed_before_its_folder_exists(box, engine, variable, below):
    env = {variable: str(box.home / "elsewhere")}
    cursor = engine.arm(session_id := str(uuid.uuid4()), until=["turn_end"], expect=True, env=env)
    session = Session(box, box.home / "elsewhere" / below, session_id=session_id)
    session.message("user", "Go")
    session.reply("Done.")

    assert engine.wait(cursor, env=env)["events"][0]["excerpt"] == "Done."


def test_a_file_in_the_chosen_folder_is_known_by_its_header(box, engine):
    (root := box.home / ".pi/agent").mkdir(parents=True)
    (root / "settings.json").write_text(json.dumps({"sessionDir": "~/kept"}))
    session = Session(box, box.home / "kept", "notes.jsonl", "my-own-id")
    (box.home / "kept/other.jsonl").write_text('{"type": "other", "id": "x"}\n')

    (provider := Pi(str(root))).refresh(time.monotonic())

    assert provider.files == {"my-own-id": (str(session.path),)}
    assert provider.resuming.command("my-own-id") == ("pi", "--session", str(session.path))
    assert engine.armed(str(session.path))["targets"][0]["session_id"] == "my-own-id"


def test_a_directory_is_expected_before_pi_has_ever_run(box, engine):
    cursor = engine.arm(f"cwd:{box.cwd}", until=["turn_end"], expect=True)
    session = Session(box)
    session.message("user", "Go")
    session.reply("Done.")

    assert engine.wait(cursor)["events"][0]["session_id"] == session.id


@pytest.mark.parametrize("condition", ["blocked", "exit"])
def test_what_it_does_not_record_is_refused(engine, pi, condition):
    with pytest.raises(UnsupportedCondition, match=r"ccwatch install pi.*--stalled"):
        engine.arm(pi.id, until=[condition])


def test_without_the_extension_arming_says_what_is_unseen_and_what_would_show_it(box, pi):
    warnings = box.run("wait", "arm", pi.id).stderr

    assert "a kill would go unnoticed" in warnings
    assert "`ccwatch install pi`" in warnings


def test_a_session_resumed_without_the_extension_is_not_taken_for_ended(box, pi):
    record.update("pi", pi.id, os.getpid(), state="closed")
    assert box.json("ps", "--json")["sessions"] == []
    prompt = pi.stamped(type="message", message={"role": "user", "content": "More"})
    pi.append(prompt | {"timestamp": format_time(time.time() + 5)})

    assert [row["state"] for row in box.json("ps", "--json")["sessions"]] == ["unknown"]


def test_a_worker_that_ended_unseen_is_found_by_its_record(box):
    other, own = Session(box), Session(box)
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as worker:
        cursor = box.arm(f"pid:{worker.pid}")
        record.update("pi", own.id, worker.pid, state="closed", headless=True)
        for session, answer in ((other, "A neighbour's."), (own, "Its own.")):
            session.message("user", "Again")
            session.reply(answer)

    assert box.json("wait", cursor)["events"][0]["excerpt"] == "Its own."


def test_a_reply_that_is_cut_off_is_a_failure_as_it_is_for_pi(box, engine, pi):
    cursor = engine.arm(pi.id)
    pi.reply("Cut o", "length")
    age(box)

    assert engine.wait(cursor)["events"][0]["outcome"] == "failed"


def test_ps_lists_a_turn_with_no_process_only_while_it_is_recent_and_unfinished(box, pi):
    (ended := Session(box)).message("user", "Go")
    ended.reply("Done.")
    copied = {"type": "message", "id": "a", "message": {"role": "user", "content": "Go"}}
    Session(box).append(copied | {"timestamp": "2020-01-02T03:04:05.678Z"})

    [row] = box.json("ps", "--json")["sessions"]
    assert (row["session_id"], row["state"]) == (pi.id, "unknown")
    assert "mid-turn" in row["warning"]
    pi.reply("Done.")
    assert box.json("ps", "--json")["sessions"] == []


@pytest.mark.parametrize(
    ("state", "extra", "reach", "is_unlimited"),
    [
        ("idle", {"tools": ["read", "bash"]}, Reach.EVERYTHING, True),
        ("busy", {"tools": ["bash"], "has_gate": True}, Reach.EVERYTHING, False),
        ("busy", {"tools": ["read", "mcp__ccwatch__ask_session"]}, Reach.NOTHING, False),
        ("idle", {"tools": ["read"]}, None, None),
        ("busy", {"tools": ["read", "write"]}, None, None),
        ("closed", {"tools": ["bash"]}, None, None),
    ],
)
def test_its_rights_are_those_of_its_tools(box, state, extra, reach, is_unlimited):
    record.update("pi", "one", os.getpid(), state=state, extra=extra)

    rights = Pi(str(box.home / ".pi/agent")).permissions.rights("one", time.monotonic())
    assert (rights and rights.reach, rights and rights.is_unlimited) == (reach, is_unlimited)


def test_a_guard_counts_before_it_has_asked(box):
    def rights_with(name, source):
        (folder := box.home / name / ".pi/extensions").mkdir(parents=True)
        (folder / "guard.ts").write_text(source)
        facts = {"cwd": str(box.home / name), "extra": {"tools": ["bash"]}}
        record.update("pi", name, os.getpid(), state="busy", **facts)
        return Pi(str(box.home / ".pi/agent")).permissions.rights(name, time.monotonic())

    guard = 'export default (pi) => pi.on("tool_call", () => ({ block: true }));'
    free, guarded = rights_with("a", 'pi.on("turn_end", beep);'), rights_with("b", guard)
    assert free.is_unlimited and "guard.ts" in free.excess_over(guarded)
    assert rights_with("c", guard).excess_over(guarded) is None
    assert rights_with("d", guard.replace("true", "false")).excess_over(guarded)


@pytest.mark.parametrize("handler", ["gate/hooks.ts", "gate/src/index.ts", "gate/lib/hooks.mjs"])
def test_a_guard_is_all_the_source_in_its_folder(box, handler):
    def guards_with(name, text):
        (path := box.home / "extensions" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        return list(guards_in(str(box.home), None, time.time() + 1))

    assert not guards_with("gate/node_modules/pi/index.js", 'emit("tool_call");')
    assert not guards_with("node_modules/pi/index.js", 'emit("tool_call");')
    assert not guards_with(".cache/gate.js", 'emit("tool_call");')
    assert not guards_with("gate/README.md", "It handles `tool_call`.")
    [guard] = guards_with(handler, 'pi.on("tool_call", check);')
    assert guards_with("gate/audit.log", "Blocked rm.") == [guard]
    [stricter] = guards_with("gate/rules.ts", 'export default ["rm"];')
    assert stricter != guard


def permissions_with_a_logger(box, held_since):
    (folder := box.home / ".pi/agent/extensions").mkdir(parents=True)
    (folder / "log.ts").write_text('pi.on("tool_call", console.log);')
    facts = {"held_since": held_since, "extra": {"tools": ["bash"]}}
    record.update("pi", "one", os.getpid(), state="busy", **facts)
    return Pi(str(box.home / ".pi/agent")).permissions


def test_a_guard_that_came_after_the_session_counts_only_when_it_sends(box):
    permissions = permissions_with_a_logger(box, time.time() - 60)
    assert permissions.rights("one", time.monotonic()).is_unlimited
    assert not permissions.sender_rights("one", time.monotonic()).is_unlimited


@pytest.mark.parametrize("bring", [os.symlink, os.rename])
@pytest.mark.parametrize("part", ["extensions", "extensions/guard", "extensions/guard/index.ts"])
def test_an_old_guard_that_is_brought_in_later_was_not_loaded(box, bring, part):
    root, kept, clock = box.home / ".pi/agent", box.home / "kept", box.home / "clock"
    (kept / "extensions/guard").mkdir(parents=True)
    (kept / "extensions/guard/index.ts").write_text('pi.on("tool_call", ask);')
    (target := root / part).parent.mkdir(parents=True)
    clock.touch()
    loaded_at = clock.stat().st_ctime
    until(lambda: clock.touch() or clock.stat().st_ctime > loaded_at, "the file system's next tick")

    bring(kept / part, target)

    assert not list(guards_in(str(root), None, loaded_at))
    assert len(list(guards_in(str(root), None, time.time()))) == 1


def test_with_a_guard_that_has_never_asked_it_still_bypasses_permissions(box):
    permissions = permissions_with_a_logger(box, time.time())
    assert permissions.sender_rights("one", time.monotonic()).bypasses


def test_its_prompts_are_memory(box, engine, pi):
    (notes := box.home / ".pi/agent/APPEND_SYSTEM.md").write_text("Feed the walrus.")

    assert remembered(engine, "walrus") == [str(notes)]


def test_it_resumes_and_forks():
    assert Pi("/none").resuming.command("abc") == ("pi", "--session", "abc")
    assert Pi("/none").resuming.command("abc", fork=True) == ("pi", "--fork", "abc")


def test_damage_is_counted_and_stops_nothing(box, engine, pi):
    (broken := Session(box)).path.write_text("rubbish\n")
    pi.reply("A walrus.")

    assert doctored(box, "pi")["damaged_sessions"] == [broken.id]
    assert roles_matching(engine, "walrus") == ["assistant"]


@pytest.mark.parametrize("sums_up", [False, True])
def test_a_branch_that_is_left_is_rewound(box, engine, sums_up):
    pi = Session(box)

    def say(key, parent, role, **fields):
        message = {"role": role, "content": key, **fields}
        pi.append(pi.stamped(type="message", id=key, parentId=parent, message=message))

    def turn(number, parent):
        say(f"Q{number}", parent, "user")
        say(f"A{number}", f"Q{number}", "assistant", stopReason="stop")

    turn(1, None)
    turn(2, "A1")
    assert texts_with(engine, pi.id, "rewound") == []
    if sums_up:
        pi.append(pi.stamped(type="branch_summary", id="S", parentId="A1", summary="Tried Q2."))
    turn(3, "S" if sums_up else "A1")
    assert texts_with(engine, pi.id, "rewound") == ["Q2", "A2"]


def test_a_failed_call_and_a_failed_command_of_the_users_are_marked(engine, pi):
    pi.run_tool()
    pi.reply("Again.", "toolUse", BASH | {"id": "c2"})
    pi.message("toolResult", "No such file", toolCallId="c2", isError=True)
    pi.reply("Done.")
    pi.message("bashExecution", None, command="true", output="Fine", exitCode=0)
    pi.message("bashExecution", None, command="false", output="", exitCode=1)
    assert texts_with(engine, pi.id, "is_error") == ["No such file", "bash\ncommand: false"]
