"""What is seen of a running Copilot CLI, and its rights. A script stands in for its process."""

import fcntl
import json
import os
import sys
import time

import pytest
from harness.box import CCWATCH
from harness.conditions import linux_only
from providers.test_copilot import BASH, Session, state_of

from watchd.providers.copilot import liveness
from watchd.providers.copilot.provider import Copilot
from watchd.providers.parts.permissions import Reach

BLOCK = {"decision": "block", "reason": "Test it"}


@pytest.fixture
def copilot(box):
    session = Session(box)
    session.prompt("Go")
    return session


def hold(box, session, *flags):
    (script := box.home / "copilot").write_text("import time; print(flush=True); time.sleep(600)")
    process = box.start_program([sys.executable, str(script), *flags])
    process.line()
    session.lock(process.pid)
    return process


def rights_of(session):
    provider = Copilot(str(session.folder.parents[1]))
    return provider.permissions.rights(session.id, time.monotonic())


def run_shell(session, note):
    session.reply("", BASH)
    session.event(
        "tool.execution_complete", toolCallId="c1", success=True, result={"content": note}
    )
    session.event("assistant.turn_end")


@linux_only
def test_the_flock_decides_who_holds_a_session(box, engine, copilot):
    stranger = box.start_program(["sleep", "600"])
    path = copilot.lock(stranger.pid).with_suffix(".hold")
    with path.open("w") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        assert [row["pid"] for row in engine.call("ps")["sessions"]] == [os.getpid()]

    assert state_of(engine, copilot) == "exited"


def test_self_is_the_session_that_the_variable_names_among_a_holders(box, engine, copilot):
    (newer := Session(box)).prompt("Next")
    for each in (copilot, newer):
        each.lock(os.getpid())
    engine.caller["pid"] = os.getpid()

    for each in (copilot, newer):
        armed = engine.armed("self", env={"COPILOT_AGENT_SESSION_ID": each.id})
        assert armed["targets"][0]["session_id"] == each.id


@pytest.mark.parametrize("condition", ["done", "idle"])
def test_a_stop_hook_holds_up_the_end_and_its_prompt_goes_on_with_the_work(
    engine, copilot, condition, monkeypatch
):
    monkeypatch.setattr(liveness, "_HOOK_PROMPT_SECONDS", 600)
    copilot.lock(os.getpid())
    cursor = engine.arm(copilot.id, until=[condition])
    copilot.answer("Half.")
    copilot.event("hook.start", hookType="agentStop")
    assert engine.wait(cursor, 0.8)["status"] == "waiting"
    copilot.event("hook.end", hookType="agentStop", output=BLOCK)
    assert engine.wait(cursor, 0.8)["status"] == "waiting"

    copilot.prompt("Test it", delivery="queued")
    copilot.answer("All.")
    copilot.event("hook.start", hookType="agentStop")
    copilot.event("hook.end", hookType="agentStop")

    assert [event["excerpt"] for event in engine.wait(cursor)["events"]] == ["All."]


def test_the_work_ends_if_a_stop_hooks_prompt_never_comes(engine, copilot, monkeypatch):
    monkeypatch.setattr(liveness, "_HOOK_PROMPT_SECONDS", 0.5)
    copilot.lock(os.getpid())
    cursor = engine.arm(copilot.id)
    copilot.answer("All.")
    copilot.event("hook.start", hookType="agentStop")
    copilot.event("hook.end", hookType="agentStop", output=BLOCK)

    assert engine.wait(cursor)["events"][0]["excerpt"] == "All."


def test_with_no_extension_a_live_wait_gives_a_queued_prompt_longer(engine, copilot, monkeypatch):
    monkeypatch.setattr(liveness, "SLOW_NEXT_TURN_SECONDS", 600)
    copilot.lock(os.getpid())
    cursor = engine.arm(copilot.id)
    copilot.answer("One.")
    assert engine.wait(cursor, 1)["status"] == "waiting"

    copilot.prompt("More", delivery="queued")
    copilot.answer("Two.")
    monkeypatch.setattr(liveness, "SLOW_NEXT_TURN_SECONDS", 0)

    assert [event["excerpt"] for event in engine.wait(cursor)["events"]] == ["Two."]


@pytest.mark.parametrize(
    ("typed", "status"),
    [("More", "waiting"), ("Go", "waiting"), ("/usage", "event"), ("Elsewhere", "event")],
)
def test_a_prompt_that_was_typed_meanwhile_holds_the_end(box, engine, monkeypatch, typed, status):
    monkeypatch.setattr(liveness, "SLOW_NEXT_TURN_SECONDS", 0)
    monkeypatch.setattr(liveness, "_QUEUED_SECONDS", 600)
    copilot, other = Session(box), Session(box)
    copilot.skew = -5
    for session, prompt in ((copilot, "Go"), (other, "Elsewhere")):
        session.prompt(prompt)
        session.lock(os.getpid())
    history = copilot.folder.parents[1] / "command-history-state.json"
    history.write_text(json.dumps({"commandHistory": list(dict.fromkeys([typed, "Go"]))}))
    cursor = engine.arm(copilot.id)
    copilot.skew = 0
    copilot.answer("One.")

    assert engine.wait(cursor, 1 if status == "waiting" else 30)["status"] == status


def test_a_queued_prompt_belongs_to_the_work_however_late_it_starts(engine, copilot):
    cursor = engine.arm(copilot.id)
    copilot.answer("One.")
    copilot.skew = 2
    copilot.prompt("More", delivery="queued")
    copilot.answer("Two.")

    assert [event["excerpt"] for event in engine.wait(cursor)["events"]] == ["Two."]


@pytest.mark.parametrize(
    "note",
    [
        "<command started in background with shellId: 0>",
        "<command started in detached background with shellId: 0>",
        "Half\n<command with shellId: 0 is still running after 30 seconds. Use read_bash.>",
    ],
)
def test_done_waits_for_a_shell_and_the_turn_that_its_end_sets_off(engine, copilot, note):
    cursor = engine.arm(copilot.id)
    run_shell(copilot, note)
    copilot.answer("Started.")
    assert engine.wait(cursor, 0.8)["status"] == "waiting"

    copilot.event("system.notification", content="Over", kind={"shellId": "0"})
    copilot.answer("It passed.")

    assert [event["excerpt"] for event in engine.wait(cursor)["events"]] == ["It passed."]


@pytest.mark.parametrize(
    "note", ["<command with id: 0 stopped>", "Out\n<shellId: 0 completed with exit code 0>"]
)
def test_a_shell_whose_end_the_agent_has_seen_holds_nothing_up(engine, copilot, note):
    cursor = engine.arm(copilot.id)
    run_shell(copilot, "<command started in background with shellId: 0>")
    run_shell(copilot, note)
    copilot.answer("Over.")

    assert engine.wait(cursor, 20)["events"][0]["kind"] == "done"


def test_a_denied_call_is_reported(engine, copilot):
    cursor = engine.arm(copilot.id)
    copilot.reply("", BASH)
    copilot.event("tool.execution_complete", toolCallId="c1", error={"code": "denied"})
    copilot.answer("I may not.")

    [event] = engine.wait(cursor)["events"]
    assert event["denied"] == [{"tool": "bash", "summary": "touch marker"}]


@pytest.mark.parametrize(
    ("flags", "code", "words"),
    [([], "unavailable", '"experimental": true'), (["-p", "Go"], "not_allowed", "headless")],
)
def test_ask_is_refused_at_once_with_the_reason(box, copilot, flags, code, words):
    hold(box, copilot, *flags)

    error = box.error("ask", copilot.id, "Hello", "--json")

    assert error["error"] == code
    assert words in error["message"]


@pytest.mark.parametrize(
    ("flags", "reach", "allowed", "denied"),
    [
        (["--allow-tool=ccwatch"], Reach.NOTHING, set(), set()),
        (
            ["--allow-tool", "write", "shell(git),maps"],
            Reach.FOLDERS,
            {"shell(git)", "maps"},
            set(),
        ),
        (["--allow-tool=shell"], Reach.EVERYTHING, set(), set()),
        (["--allow-all-tools", "--deny-tool=shell(rm)"], Reach.EVERYTHING, set(), {"shell(rm)"}),
    ],
)
def test_its_rights_follow_its_flags(box, copilot, flags, reach, allowed, denied):
    hold(box, copilot, *flags)

    rights = rights_of(copilot)

    assert (rights.reach, rights.allowed, rights.denied) == (reach, allowed, denied)


def test_its_rights_follow_what_the_user_grants_and_takes_back(box, copilot):
    hold(box, copilot)
    copilot.skew = 1
    saved = {"locations": {str(box.cwd): {"tool_approvals": [{"kind": "write"}]}}}
    (box.home / ".copilot/permissions-config.json").write_text(json.dumps(saved))
    approval = {"kind": "commands", "commandIdentifiers": ["git push"]}
    copilot.event("permission.completed", result={"approval": approval})
    copilot.event("session.permissions_changed", allowAllPermissionMode="on")
    assert rights_of(copilot).is_unlimited

    copilot.event("session.mode_changed", newMode="plan")
    assert rights_of(copilot) is None

    copilot.event("session.mode_changed", newMode="interactive")
    copilot.event("session.permissions_changed", mode="manual")
    rights = rights_of(copilot)
    assert (rights.reach, rights.allowed) == (Reach.FOLDERS, {"shell(git push)"})


@pytest.mark.parametrize(
    ("cut", "is_known"),
    [(b'{"type":"assistant.message","da', True), (b'{"type":"session.permissions_cha', False)],
)
def test_a_cut_event_that_may_have_changed_its_rights_hides_them(box, copilot, cut, is_known):
    hold(box, copilot)
    with copilot.path.open("ab") as file:
        file.write(cut)
    copilot.answer("Later.")

    assert bool(rights_of(copilot)) == is_known


def test_rights_that_are_not_recorded_are_not_guessed(box, copilot):
    copilot.skew = -60
    copilot.event("session.permissions_changed", mode="allow-all")
    hold(box, copilot)
    assert rights_of(copilot) is None

    copilot.path.unlink()
    assert rights_of(copilot) is None


@pytest.mark.parametrize(
    ("tool", "flags", "is_approved"),
    [
        ("ccwatch/send_session_signal", [], True),
        ("ccwatch/send_session_signal", ["--deny-tool", "ccwatch(recall)"], True),
        ("ccwatch/send_session_signal", ["--deny-tool=write,ccwatch"], False),
        ("ccwatch/recall", ["--deny-tool", "write", "ccwatch(recall)"], False),
        ("ccwatch/ask_session", [], False),
        ("ccwatch/delete_bookmark", [], False),
        ("other-ccwatch/recall", [], False),
    ],
)
def test_the_hook_approves_only_harmless_tools_that_no_rule_denies(box, tool, flags, is_approved):
    (script := box.home / "copilot").write_text(f"'{CCWATCH}' hook copilot; exit\n")

    given = json.dumps({"toolName": tool}).encode()

    done = box.run(*flags, program=("sh", str(script)), input=given)

    assert done.stdout == ('{"behavior": "allow"}\n' if is_approved else "")
