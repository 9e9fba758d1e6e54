import json
import socketserver
import threading

import pytest
from harness.app_server import AppServer
from watch.scenes import ask_permission, begin, blocked_wait, finish, only, quiet_state

QUESTIONS = {"questions": [{"question": "Keep the old API?"}]}
SUBAGENT = "019b0000-0000-7000-8000-000000000001"


@pytest.fixture
def server(codex):
    return AppServer(codex)


def test_blocked_fires_at_once_and_again_only_for_another_call(engine, claude):
    call = ask_permission(begin(claude), "rm -r build")
    first = engine.look(engine.arm(claude.id, until=["blocked"]))
    assert only(first, "kind", "reason", "excerpt") == ("blocked", "permission", "rm -r build")
    assert quiet_state(engine.look(first["cursor"])) == "blocked"

    claude.result(call, "")
    ask_permission(claude, "git push")
    assert only(engine.look(first["cursor"]), "excerpt") == "git push"


def test_a_prompt_that_was_answered_meanwhile_does_not_fire(engine, claude):
    cursor = engine.arm(begin(claude).id, until=["blocked"])
    ask_permission(claude, "make")
    claude.announce("busy")
    assert quiet_state(engine.look(cursor)) == "running"


def test_a_second_prompt_with_no_call_on_disk_fires_too(engine, claude):
    begin(claude).announce("waiting", "permission prompt")
    first = engine.look(engine.arm(claude.id, until=["blocked"]))
    assert only(first, "reason", "excerpt") == ("permission", None)
    claude.announce("waiting", "permission prompt")
    assert only(engine.look(first["cursor"]), "event_id") != only(first, "event_id")


def test_claude_asks_a_question(engine, claude):
    cursor = engine.arm(begin(claude).id, until=["blocked"])
    block = {"type": "tool_use", "id": "toolu_1", "name": "AskUserQuestion", "input": QUESTIONS}
    claude.record("assistant", message={"content": [block], "stop_reason": "tool_use"})
    claude.announce("waiting", "input needed")
    assert only(engine.wait(cursor), "reason", "excerpt") == ("question", "Keep the old API?")


def test_claude_shows_a_dialog(engine, claude):
    finish(begin(claude)).announce("waiting", "dialog open")
    assert only(engine.wait(engine.arm(claude.id, until=["blocked"])), "reason") == "dialog"


def test_codex_asks_a_question(engine, codex):
    cursor = engine.arm(begin(codex).id, until=["blocked"])
    call = {"name": "request_user_input", "arguments": json.dumps(QUESTIONS), "call_id": "call_1"}
    codex.record("response_item", type="function_call", **call)
    assert only(engine.wait(cursor), "reason", "excerpt") == ("question", "Keep the old API?")


def test_a_running_command_is_not_taken_for_an_approval(engine, codex, server):
    begin(codex).call("make")
    assert quiet_state(engine.look(engine.arm(codex.id, until=["blocked"]))) == "running"
    assert set(server.asked) == {"initialize", "initialized", "thread/read"}


def test_an_approval_that_writes_nothing_wakes_a_blocked_wait(engine, codex, server):
    begin(codex).call("git push")
    waiter = blocked_wait(engine, engine.arm(codex.id, until=["blocked"]))
    server.flags[codex.id] = ["waitingOnApproval"]
    assert only(waiter.result(), "reason", "excerpt") == ("permission", "git push")


def test_an_approval_long_after_the_call_wakes_it_whoever_else_waits(engine, codex, server):
    codex.skew = -600
    begin(codex).call("make deploy")
    waiter = blocked_wait(engine, engine.arm(codex.id, until=["blocked"]))
    cursor = engine.arm(codex.id, until=["message"])
    codex.say("Still at it.")
    assert only(engine.wait(cursor), "excerpt") == "Still at it."
    server.flags[codex.id] = ["waitingOnApproval"]
    assert only(waiter.result(), "reason", "excerpt") == ("permission", "make deploy")


def test_a_thread_is_blocked_while_its_subagent_waits_for_approval(engine, codex, server):
    spawned = {"type": "SubAgentActivity", "kind": "started", "agent_thread_id": SUBAGENT}
    begin(codex).event("item_completed", item=spawned)
    cursor = engine.arm(finish(codex).id, until=["idle", "blocked"])
    assert quiet_state(engine.look(cursor)) == "running"
    server.flags[SUBAGENT] = ["waitingOnApproval"]
    assert only(engine.wait(cursor), "kind", "reason") == ("blocked", "permission")


def test_an_agent_that_was_killed_at_a_prompt_is_not_blocked(engine, claude):
    ask_permission(begin(claude), "make")
    claude.kill()
    assert quiet_state(engine.look(engine.arm(claude.id, until=["blocked"]))) == "exited"


@pytest.mark.parametrize("reply", [b"", b"rubbish\r\n\r\n", b"HTTP/1.1 403 Forbidden\r\n\r\n"])
def test_a_server_that_does_not_play_its_part_only_hides_prompts(engine, codex, reply):
    class Refusing(socketserver.StreamRequestHandler):
        def handle(self):
            self.request.recv(4096)
            self.request.sendall(reply)

    path = codex.root / "app-server-control" / "app-server-control.sock"
    path.parent.mkdir(parents=True)
    begin(codex).call("make test")
    with socketserver.UnixStreamServer(str(path), Refusing) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        (warning,) = engine.armed(codex.id, until=["blocked"])["warnings"]
    assert "fires only for questions" in warning
