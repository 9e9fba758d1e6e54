"""Gemini CLI's hooks, and what is seen through them. A script stands in for its process."""

import json
import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from harness.box import until
from harness.conditions import linux_only
from providers.test_gemini import RAN, RESPONSE, SHELL, Session

from watchd.errors import Unavailable
from watchd.providers.gemini import hook, turn_ends
from watchd.providers.gemini.provider import Gemini
from watchd.providers.kit.presence_records import record
from watchd.providers.parts.permissions import Reach
from watchd.system import processes
from watchd.util.times import format_time, parse_time

# It runs each line of its input as a child, with that environment.
PROGRAM = """
import json, os, signal, subprocess, sys
signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # As in Gemini, a child that ends leaves no zombie.
for line in sys.stdin:
    script, env = json.loads(line)
    subprocess.Popen(["bash", "-c", script], env=os.environ | env, stdin=subprocess.DEVNULL)
    print(flush=True)
"""
ASKED = {"type": "exec", "command": "ls narwhals"}


class Holder:
    def __init__(self, box, *flags):
        (script := box.home / "gemini").write_text(PROGRAM)
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        command = [sys.executable, script, *flags]
        self.process = subprocess.Popen(command, text=True, start_new_session=True, **pipes)
        self._box, self.pid = box, self.process.pid
        box.callback(self.end)

    def end(self):
        if self.process.returncode is None:
            os.killpg(self.pid, 9)
            self.process.communicate()

    def run(self, script, **env):
        print(json.dumps([script, env]), file=self.process.stdin, flush=True)
        self.process.stdout.readline()

    def run_tool(self, command):
        self.run(f"(\n  trap ': \"$_bgpids_file\"' EXIT\n{command}\n)\n__code=$?\nexit $__code")

    def event(self, session, name, **fields):
        given = {"session_id": session.id, "transcript_path": str(session.path)}
        given |= {"cwd": str(self._box.cwd), "hook_event_name": name, "timestamp": session.now()}
        return given | fields

    def tell(self, session, name="SessionStart", **fields):
        hook.note(self.event(session, name, **fields), self.pid)
        time.sleep(0.001)  # Times are rounded to that, and the next record must lie after the hook.

    def ask(self, session, details=ASKED):
        time.sleep(0.001)  # The call's time is rounded to that, and must not lie after the prompt.
        self.tell(session, "Notification", notification_type="ToolPermission", details=details)


@pytest.fixture(autouse=True)
def terminal(box, monkeypatch):
    """The stand-in reads a pipe, as only a headless Gemini does."""
    monkeypatch.setenv("CCWATCH_HOME", str(box.state))
    monkeypatch.setattr(hook, "_is_headless", lambda command, _: command.is_headless)


@pytest.fixture
def gemini(box):
    return Session(box).begin()


@pytest.fixture
def holder(box, gemini):
    (holder := Holder(box)).tell(gemini)
    return holder


def states(engine):
    return {row["session_id"]: row["state"] for row in engine.call("ps")["sessions"]}


def command_until(path):
    return f"until [ -e {path} ]; do sleep 0.05; done"


def test_the_hook_command_prints_nothing_and_a_kill_is_seen(box, engine, gemini):
    holder = Holder(box)
    given = json.dumps(holder.event(gemini, "SessionStart"))
    for text in ("not JSON", "{}", given):
        done = box.run("hook", "gemini", str(holder.pid), input=text.encode())
        assert (done.returncode, done.stdout, done.stderr) == (0, "", "")
    assert states(engine) == {gemini.id: "running"}

    cursor = engine.arm(gemini.id)
    holder.end()

    [event] = engine.wait(cursor)["events"]
    assert (event["outcome"], event["reason"]) == ("interrupted", "agent_gone")


def test_a_late_hook_does_not_end_the_turn_that_it_is_for(box, engine):
    session, holder = Session(box), Holder(box)
    session.skew = -30
    event = holder.event(session, "BeforeAgent")
    session.begin()
    hook.note(event, holder.pid)

    assert engine.wait(engine.arm(session.id, since="start"), 1)["status"] == "waiting"


def test_a_prompt_blocks_until_its_command_runs_or_its_call_ends(engine, gemini, holder):
    step = gemini.model("")
    gemini.append(step, step | {"toolCalls": [SHELL]})
    holder.ask(gemini, {"type": "exec", "command": "sleep 600"})
    [event] = engine.wait(engine.arm(gemini.id))["events"]
    assert (event["kind"], event["reason"], event["excerpt"]) == (
        "blocked",
        "permission",
        "sleep 600",
    )

    holder.run_tool("sleep 600")
    until(lambda: states(engine) == {gemini.id: "running"}, "the answer to show")

    holder.ask(gemini, {"type": "mcp", "serverName": "maps", "toolName": "find"})
    assert states(engine) == {gemini.id: "blocked"}
    gemini.skew = 0.01
    gemini.append(step | {"toolCalls": [RAN]}, gemini.stamped(type="user", content=RESPONSE))
    assert states(engine) == {gemini.id: "running"}


def test_a_prompt_is_not_reported_while_its_terminal_shows_work(
    box, engine, gemini, holder, monkeypatch
):
    (terminal := box.home / "terminal").touch()
    monkeypatch.setattr(processes, "terminal_of", lambda _: str(terminal))
    step = gemini.model("")
    gemini.append(step, step | {"toolCalls": [SHELL]})
    holder.ask(gemini, {"type": "mcp", "serverName": "maps", "toolName": "find"})
    assert states(engine) == {gemini.id: "blocked"}

    os.utime(terminal, (later := time.time() + 600, later))
    [row] = engine.call("ps")["sessions"]
    assert row["state"] == "running" and "does not record the answer" in row["warning"]

    os.utime(terminal, (0, 0))
    assert states(engine) == {gemini.id: "blocked"}


@pytest.mark.parametrize(("pause", "answer"), [(1.5, "Two."), (2.5, "One.")])
def test_a_queued_prompt_may_be_slow_to_start(box, engine, pause, answer):
    session = Session(box)
    session.begin()
    first, prompt = session.model("One."), session.user("More")
    prompt["timestamp"] = format_time(parse_time(first["timestamp"]) + pause)
    session.skew = pause
    session.append(first, prompt, session.model("Two."))

    assert engine.wait(engine.arm(session.id, since="start"))["events"][0]["excerpt"] == answer


def log_prompt(session, text, at):
    entry = {"sessionId": session.id, "type": "user", "message": text, "timestamp": format_time(at)}
    (session.project / "logs.json").write_text(json.dumps([entry]))


@pytest.mark.parametrize(
    ("text", "pause", "answer"), [("More", 1, "Two."), ("More", 3, "One."), ("/stats", 1, "One.")]
)
def test_a_prompt_is_queued_by_when_it_was_taken(box, engine, text, pause, answer):
    gemini = Session(box)
    gemini.skew = -30
    Holder(box).tell(gemini.begin())
    cursor = engine.arm(gemini.id)
    reply = gemini.model("One.")
    log_prompt(gemini, text, parse_time(reply["timestamp"]) + pause)
    gemini.append(reply)
    os.utime(gemini.path, (time.time() - 30,) * 2)
    result = engine.wait(cursor, 3 if answer == "Two." else 30)
    assert result["status"] == ("waiting" if answer == "Two." else "event")

    gemini.skew = 0
    gemini.append(gemini.user("More"), gemini.model("Two."))
    assert engine.wait(cursor)["events"][0]["excerpt"] == answer


def spans_of(session, holder):
    path = f"{record.folder_of('gemini')}/{session.id}.{holder.pid}.json"
    return list(turn_ends.spans_in(record.read(path)))


@pytest.mark.parametrize("delay", ["hook", "no processor"])
def test_a_prompt_is_queued_if_it_is_taken_before_the_process_rests(
    box, engine, monkeypatch, delay
):
    monkeypatch.setattr(turn_ends, "_QUIET_LOOKS", 2)
    gemini, holder = Session(box), Holder(box)
    gemini.skew = -60
    holder.tell(gemini.begin())
    gemini.append(gemini.model("One."))
    os.utime(gemini.path, (time.time() - 60,) * 2)
    if delay == "hook":
        holder.run(command_until(box.home / "go") + "; true", GEMINI_SESSION_ID=gemini.id)
    else:
        os.kill(holder.pid, signal.SIGSTOP)
        until(lambda: processes.is_suspended(holder.pid), "it to stop")
    with ThreadPoolExecutor() as pool:
        try:
            pool.submit(hook.watch_turn_end, holder.event(gemini, "AfterAgent"), holder.pid)
            until(lambda: spans_of(gemini, holder), "the hook to start")
            cursor = engine.arm(gemini.id, since="start")
            assert engine.wait(cursor, 1)["status"] == "waiting"
            log_prompt(gemini, "More", time.time() - 0.001)
        finally:
            (box.home / "go").touch()
            os.kill(holder.pid, signal.SIGCONT)
    holder.ask(gemini)  # The record keeps what it has.
    gemini.skew = 0.01
    gemini.append(gemini.user("More"), gemini.model("Two."))
    holder.end()

    assert engine.wait(cursor)["events"][0]["excerpt"] == "Two."


def test_work_ends_once_our_hook_has_seen_the_process_rest(box, engine, monkeypatch):
    monkeypatch.setattr(turn_ends, "_QUIET_LOOKS", 2)
    monkeypatch.setattr("watchd.providers.gemini.liveness._OWN_HOOK_SECONDS", 600)
    gemini, holder = Session(box), Holder(box)
    ours = {"AfterAgent": [{"hooks": [{"command": "ccwatch hook gemini $PPID"}]}]}
    (box.home / ".gemini/settings.json").write_text(json.dumps({"hooks": ours}))
    gemini.skew = -60
    holder.tell(gemini)
    gemini.begin().append(gemini.model("One."))
    os.utime(gemini.path, (time.time() - 60,) * 2)
    cursor = engine.arm(gemini.id, since="start")
    assert engine.wait(cursor, 1)["status"] == "waiting"

    hook.watch_turn_end(holder.event(gemini, "AfterAgent"), holder.pid)
    assert engine.wait(cursor)["events"][0]["excerpt"] == "One."

    gemini.skew = 5
    log_prompt(gemini, "More", time.time() + 4)
    gemini.append(gemini.user("More"))
    assert engine.wait(cursor)["events"][0]["excerpt"] == "One."


@pytest.mark.parametrize(
    ("call_id", "has_hooks", "outcome", "kind"),
    [
        ("c1", True, "failed", "rate_limit"),
        ("c1", False, "failed", "rate_limit"),
        ("another session's", True, "interrupted", None),
    ],
)
def test_a_report_tells_a_failure_after_a_call_from_a_kill(
    box, engine, monkeypatch, call_id, has_hooks, outcome, kind
):
    gemini, holder = Session(box).begin(), Holder(box, "-p", "Go")
    monkeypatch.setenv("TMPDIR", str(box.home))
    if has_hooks:
        holder.tell(gemini)
        monkeypatch.delenv("TMPDIR")  # The waiter's folder need not be the agent's.
    gemini.append(gemini.model("", toolCalls=[RAN]), gemini.stamped(type="user", content=RESPONSE))
    sent = {"role": "user", "parts": [{"functionResponse": {"id": call_id}}]}
    report = {"error": {"message": '{"error":{"code":429}}'}, "context": [sent]}
    name = "gemini-client-error-Turn.run-sendMessageStream-2026-01-02T03-04-05-678Z.json"
    (box.home / name).write_text(json.dumps(report))
    (box.home / name.replace("678", "679")).write_text('{"error": ')
    holder.end()

    event = engine.wait(engine.arm(gemini.id, since="start"))["events"][0]

    assert (event["outcome"], event.get("failure", {}).get("kind")) == (outcome, kind)


@pytest.mark.parametrize(
    ("content", "outcome"),
    [([], "completed"), ([{"text": "Binary content received.", "thought": True}], "interrupted")],
)
def test_a_run_may_end_on_an_empty_reply_after_a_call(box, engine, gemini, content, outcome):
    (holder := Holder(box, "-p", "Go")).tell(gemini)
    gemini.append(gemini.model("", toolCalls=[RAN]), gemini.stamped(type="user", content=RESPONSE))
    gemini.append(gemini.stamped(type="gemini", content=content))
    holder.end()

    assert engine.wait(engine.arm(gemini.id, since="start"))["events"][0]["outcome"] == outcome


def test_done_waits_for_a_hook_that_refuses_the_reply(box, engine, gemini, holder):
    cursor = engine.arm(gemini.id)
    holder.run(command_until(box.home / "go") + "; true", GEMINI_SESSION_ID=gemini.id)
    gemini.append(gemini.model("Half."))
    assert engine.wait(cursor, 1.5)["status"] == "waiting"

    prompt = gemini.user("Test it") | {"displayContent": [{"text": "Go"}]}
    gemini.append(prompt, gemini.model("All."))
    (box.home / "go").touch()

    assert [event["excerpt"] for event in engine.wait(cursor)["events"]] == ["All."]


@pytest.mark.parametrize(
    ("warnings", "answers"), [([], ["One.", "Two."]), (["Review it again"], ["Two."])]
)
def test_a_repeated_slash_command_is_new_work_unless_a_hook_refused(box, engine, warnings, answers):
    session, shown = Session(box), {"displayContent": [{"text": "/review"}]}
    session.skew = -60
    session.append(session.header, session.user("Review it") | shown, session.model("One."))
    session.skew = -30
    for reason in warnings:
        session.append(
            session.stamped(type="warning", content=f"Agent execution blocked: {reason}")
        )
    session.append(session.user("Review it again") | shown, session.model("Two."))

    cursor, seen = engine.arm(session.id, since="start"), []
    while "Two." not in seen:
        result = engine.wait(cursor)
        cursor, seen = result["cursor"], seen + [x["excerpt"] for x in result["events"]]
        assert result["status"] == "event"
    assert seen == answers


def test_all_turns_of_a_headless_run_are_one_work_also_once_it_has_ended(box, engine):
    session, holder = Session(box), Holder(box, "-p", "Go")
    holder.tell(session)
    session.skew = 0.01
    session.begin().append(session.model("Half."))
    session.skew = 1
    session.append(session.user("Test it"), session.model("All."))
    holder.end()
    holder.tell(session, "BeforeAgent")

    result = engine.wait(engine.arm(session.id, since="start"))

    assert result["events"][0]["excerpt"] == "All."


def test_done_waits_for_a_command_in_the_background(box, engine, gemini, holder):
    cursor = engine.arm(gemini.id)
    time.sleep(0.05)  # A process's start is known only to a hundredth of a second.
    holder.run_tool(command_until(box.home / "go"))
    gemini.append(gemini.model("Started."))
    assert engine.wait(cursor, 1.5)["status"] == "waiting"

    (box.home / "go").touch()

    [event] = engine.wait(cursor)["events"]
    assert (event["kind"], event["excerpt"]) == ("done", "Started.")


def test_self_follows_a_clear_and_a_resume_but_not_a_late_hook(box, engine, gemini, holder):
    late, cleared = holder.event(gemini, "BeforeAgent"), Session(box).begin()
    engine.caller["pid"] = holder.pid

    holder.tell(cleared)
    hook.note(late, holder.pid)
    assert engine.armed("self")["targets"][0]["session_id"] == cleared.id
    assert list(states(engine)) == [cleared.id]

    gemini.skew = 0.01
    holder.tell(gemini, "BeforeAgent")
    assert list(states(engine)) == [gemini.id]


def test_it_cannot_be_asked_and_the_error_says_what_works(box, gemini, holder):
    error = box.error("ask", gemini.id, "Hello", "--json")

    assert error["error"] == Unavailable.code
    assert "send a signal" in error["message"]


def test_a_denied_call_is_reported(engine, gemini):
    cursor, step = engine.arm(gemini.id), gemini.model("")
    response = {"id": "c1", "response": {"error": "Tool execution denied by policy."}}
    denied = SHELL | {"status": "error", "result": [{"functionResponse": response}]}
    gemini.append(step, step | {"toolCalls": [SHELL]}, step | {"toolCalls": [denied]})
    gemini.append(gemini.model("I may not."))

    [event] = engine.wait(cursor)["events"]
    assert event["denied"] == [{"tool": "run_shell_command", "summary": "ls narwhals"}]


@linux_only
@pytest.mark.parametrize(
    ("flags", "settings", "reach"),
    [
        ([], {}, Reach.NOTHING),
        (["--yolo"], {}, Reach.EVERYTHING),
        (["--approval-mode", "yolo"], {}, Reach.EVERYTHING),
        (["--approval-mode=auto_edit", "-p"], {}, Reach.FOLDERS),
        (["-p"], {"general": {"defaultApprovalMode": "auto_edit"}}, Reach.FOLDERS),
        # A terminal may have left those modes, and nothing would show it.
        (["--approval-mode=auto_edit"], {}, Reach.NOTHING),
        (["--yolo"], {"mcpServers": {"ccwatch": {"trust": True}}}, Reach.NOTHING),
        (["--yolo", "--allowed-tools=run_shell_command(ccwatch)"], {}, Reach.NOTHING),
        ([], {"general": {"defaultApprovalMode": "yolo"}}, Reach.NOTHING),
        (["-y"], {"security": {"toolSandboxing": True}}, None),
    ],
)
def test_its_rights_follow_its_flags_and_settings(box, gemini, flags, settings, reach):
    (box.home / ".gemini/settings.json").write_text(f"// Mine\n{json.dumps(settings)}")
    Holder(box, *flags).tell(gemini)

    rights = Gemini(str(box.home / ".gemini")).permissions.rights(gemini.id, time.monotonic())

    assert (rights and rights.reach) == reach


def test_rules_and_a_prompt_lower_the_rights_of_yolo(box, gemini):
    (policy := box.home / ".gemini/policies/mine.toml").parent.mkdir()
    policy.write_text('[[rule]]\ntoolName = "web_fetch"\ndecision = "deny"\n')
    (holder := Holder(box, "--yolo")).tell(gemini)
    permissions = Gemini(str(box.home / ".gemini")).permissions
    assert permissions.rights(gemini.id, time.monotonic()).denied == {"web_fetch"}

    holder.ask(gemini)
    holder.tell(cleared := Session(box).begin())

    assert permissions.rights(cleared.id, time.monotonic()).reach is Reach.NOTHING


@pytest.mark.parametrize("moved", [False, True])
def test_the_folder_of_its_sandbox_is_looked_in(box, engine, moved):
    home = box.home / "moved" if moved else box.home
    session = Session(box, home / ".cache").begin()

    armed = engine.armed(session.id, env={"GEMINI_CLI_HOME": str(home)} if moved else {})

    assert armed["targets"][0]["provider"] == "gemini"
