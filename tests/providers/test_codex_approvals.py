"""When a Codex thread counts as waiting for an approval, and when its server is asked."""

import json
import os
import stat

import pytest
from harness.app_server import AppServer
from watch.scenes import begin, blocked_wait, only, quiet_state

from watchd.providers.codex.live import server as codex_server

ESCALATED = {"cmd": "git push", "sandbox_permissions": "require_escalated"}


def in_turn(codex, policy="on-request", reviewer="user"):
    begin(codex).record("turn_context", approval_policy=policy, approvals_reviewer=reviewer)
    return codex


def call(codex, name, given, **fields):
    fields |= {"name": name, "call_id": "c1", "arguments": json.dumps(given)}
    codex.record("response_item", type="function_call", **fields)


def request(box, codex, command):
    event = {"turn_id": codex.turn_id, "tool_name": "Bash", "tool_input": {"command": command}}
    done = box.run("hook", "approval", input=json.dumps(event).encode())
    assert (done.returncode, done.stdout) == (0, "")


def state(engine, codex):
    (target,) = engine.armed(codex.id, until=["blocked"])["targets"]
    return target["state"]


def test_the_hook_wakes_a_waiter_and_the_calls_output_ends_the_state(box, engine, codex):
    in_turn(codex).call("ls")
    asking = codex.call("deploy --token hunter2")
    waiter = blocked_wait(engine, engine.arm(codex.id, until=["blocked"]))
    request(box, codex, "deploy --token hunter2")
    result = waiter.result()
    assert only(result, "reason") == "permission"
    assert only(result, "excerpt").startswith("deploy")
    (notes,) = (box.state / "approvals").iterdir()
    assert "hunter2" not in notes.read_text()
    assert stat.S_IMODE(box.state.stat().st_mode) == 0o700

    codex.result(asking, "")
    codex.call("deploy --token hunter2")
    assert quiet_state(engine.look(result["cursor"])) == "running"


def test_a_script_is_blocked_until_the_command_that_asked_has_run(box, engine, codex):
    code = 'await tools.exec_command({cmd: "git push"}); await tools.exec_command({cmd: "make"})'
    fields = {"type": "custom_tool_call", "name": "exec", "call_id": "c1", "input": code}
    in_turn(codex).record("response_item", **fields)
    request(box, codex, "git push")
    output = "Script running with cell ID 1\n"
    codex.record("response_item", type="custom_tool_call_output", call_id="c1", output=output)
    assert state(engine, codex) == "blocked"
    ran = {"type": "CommandExecution", "command": ["sh", "-c", "git push"], "status": "completed"}
    codex.event("item_completed", item=ran)
    assert state(engine, codex) == "running"


def test_a_request_that_the_automatic_reviewer_answers_blocks_nothing(box, engine, codex):
    in_turn(codex, reviewer="auto_review").call("git push")
    request(box, codex, "git push")
    assert state(engine, codex) == "running"


@pytest.mark.parametrize("given", [b"", b"[]", b'{"turn_id": "../out", "tool_name": "Bash"}'])
def test_the_hook_says_and_writes_nothing_for_bad_input(box, given):
    done = box.run("hook", "approval", input=given)
    assert (done.returncode, done.stdout, box.state.exists()) == (0, "", False)


def test_approvals_are_said_to_be_hidden_until_a_thread_has_the_trusted_hook(box, engine, codex):
    def warnings():
        return engine.armed(codex.id, until=["blocked"]).get("warnings", [])

    assert "--approval-hook" in box.run("install", "codex").stdout
    hooks = codex.root / "hooks.json"
    assert "PermissionRequest" not in hooks.read_text()
    in_turn(codex)
    os.utime(codex.lock_path, (0, 1e9))
    box.json("install", "codex", "--approval-hook", "--json")
    assert "--approval-hook" in warnings()[0]
    with (codex.root / "config.toml").open("a") as settings:
        settings.write(f'[hooks.state."{hooks}:permission_request:0:0"]\ntrusted_hash = "x"\n')
    assert warnings()  # This thread was loaded before there was a hook.
    codex.lock_path.touch()
    assert not warnings()


@pytest.mark.parametrize("removal", [["uninstall"], ["install", "codex", "--no-approval-hook"]])
def test_the_hook_stays_through_a_plain_install_until_it_is_removed(box, codex, removal):
    hooks = codex.root / "hooks.json"
    box.json("install", "codex", "--approval-hook", "--json")
    assert box.json("install", "codex", "--json")["hosts"][0]["changes"] == []
    assert "hook approval" in hooks.read_text()
    box.json(*removal, "--json")
    assert not hooks.exists() or "hook approval" not in hooks.read_text()


@pytest.mark.parametrize(
    ("settings", "name", "given", "is_asked"),
    [
        ({}, "exec_command", ESCALATED, True),
        ({}, "exec_command", {"cmd": "rm -rf build"}, True),
        ({}, "mcp__other__add", {}, True),
        ({}, "mcp__my_docs__add", {}, False),
        ({}, "wait_agent", {}, False),
        ({"policy": "never"}, "exec_command", ESCALATED, False),
        ({"reviewer": "auto_review"}, "exec_command", ESCALATED, False),
    ],
)
def test_the_server_is_asked_only_about_a_call_that_nothing_explains(
    engine, codex, settings, name, given, is_asked
):
    server = AppServer(codex)
    approved = '[mcp_servers.my-docs]\ndefault_tools_approval_mode = "approve"\n'
    (codex.root / "config.toml").write_text(approved)
    server.flags[codex.id] = ["waitingOnApproval"]
    call(in_turn(codex, **settings), name, given)
    os.utime(codex.path, (0, 4e9))  # However slow the test, the call has only just been made.
    assert (state(engine, codex), server.asked) == ("running", [])
    os.utime(codex.path, (0, 1e9))
    assert (state(engine, codex) == "blocked", bool(server.asked)) == (is_asked, is_asked)


def test_many_threads_that_wait_already_do_not_slow_the_news_of_another(codex):
    server, client = AppServer(codex), codex_server.AppServer(str(codex.root))
    server.flags = {str(number): ["waitingOnApproval"] for number in range(12)}
    client.first_waiting([*server.flags, "a", "b"])
    for changes, thread in enumerate("ab", 1):
        server.flags[thread] = ["waitingOnApproval"]
        assert client.sweep() == changes
