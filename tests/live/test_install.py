"""After ``ccwatch install``, or with the plugin, the real agents need no further set-up."""

import json
import re
import sys
from pathlib import Path

import pytest
from harness import ClaudeActor
from harness.box import CCWATCH
from live.steps import hook_question
from rig import until
from rig.script import replies

REPOSITORY = Path(__file__).parents[2]
#: How each agent lists the skill for its model.
SKILL = re.compile(r"ccwatch: Hand a task to another coding agent|ccwatch/SKILL\.md")
SLOW_COMMAND = f"""#!{sys.executable}
import sys, time
from ccwatch_cli.main import main
time.sleep(2 * ("serve-mcp" in sys.argv))
main()
"""


in_each_scope = pytest.mark.parametrize("scope", [(), ("--project",)], ids=["user", "project"])


def as_a_new_user(agent):
    """Signed in and trusting the project, but with no server. The rig then writes no more."""
    agent.mcp_servers.clear()
    agent.configure()
    agent.configure = lambda: None
    return agent


@pytest.fixture
def newcomer(agent):
    return as_a_new_user(agent)


def manage(agent, *args):
    process = agent.spawn(*args)
    output = process.communicate()[0]
    assert process.returncode == 0, output
    return output


def look_up(agent):
    """Claude Code has its model search for MCP tools, and the search waits for a server."""
    return '[[tool ToolSearch {"query": "ccwatch"}]]' * (agent.name == "claude")


def last_request(world, prompt):
    return json.dumps(world.requested(prompt, len(replies(prompt)) - 1).body)


def uses_both_tools(agent, box, start, server="ccwatch"):
    """The model must be shown a signal from outside, and the outside one from the model."""
    inbound, outbound = box.arm("--channel", "inbound"), box.arm("--channel", "outbound")
    box.json("signal", "inbound", "a word from outside")
    prompt = (
        f'Go. {look_up(agent)} [[mcp {server}.wait_for_session {{"cursor": "{inbound}"}}]]'
        f' [[mcp {server}.send_session_signal {{"channel": "outbound", "body": "done"}}]]'
        " [[say Sent.]]"
    )
    start(prompt)
    request = last_request(agent.world, prompt)

    assert "a word from outside" in request
    assert SKILL.search(request)
    [event] = box.json("wait", outbound, "--timeout", "0")["events"]
    assert event["body"] == "done"
    return event


@in_each_scope
def test_a_headless_run_waits_and_signals(box, newcomer, scope):
    box.json("install", *scope, "--json")

    event = uses_both_tools(newcomer, box, lambda prompt: newcomer.headless(prompt).communicate())

    [transcript] = newcomer.transcripts()
    assert event["from_session_id"] in transcript.name


@in_each_scope
def test_the_model_finds_the_tools_of_a_server_that_starts_slowly(world, box, newcomer, scope):
    slow = world.root / "ccwatch"
    slow.write_text(SLOW_COMMAND)
    slow.chmod(0o755)
    assert box.start_program([slow, "install", *scope, "--json"]).result()["command"] == [str(slow)]

    newcomer.headless(prompt := f"Go. {look_up(newcomer)} [[say Done.]]").communicate()

    assert "send_session_signal" in last_request(world, prompt)


def test_a_terminal_session_waits_and_signals_without_asking(box, newcomer):
    box.json("install", "--json")
    if newcomer.name == "codex":
        hook_question(newcomer).press("Down", "Enter")
        settings = newcomer.world.home / ".codex/config.toml"
        until(lambda: "trusted_hash" in settings.read_text(), "Codex to note the answer")

    uses_both_tools(newcomer, box, newcomer.interactive().send)


def test_no_model_purges_a_bookmark_without_being_asked(world, box, newcomer):
    saved = ClaudeActor(box).turn()
    box.json("bookmark", "save", saved.id, "--json")
    saved.path.unlink()
    box.json("install", newcomer.name, "--json")
    arguments = json.dumps({"session_id": saved.id, "purge": True})
    prompt = f"Go. {look_up(newcomer)} [[mcp ccwatch.delete_bookmark {arguments}]] [[say Tried.]]"

    def count():
        return box.json("bookmark", "list", "--json")["total"]

    newcomer.headless(prompt).communicate()
    assert "Tried." in newcomer.transcripts()[-1].read_text()
    assert count() == 1

    if newcomer.name == "codex":
        (world.home / ".codex/hooks.json").unlink()  # Or it would first ask about the hook.
    terminal = newcomer.interactive()
    terminal.send(f"Again. {prompt}")
    terminal.asked({"claude": "Do you want to proceed", "codex": "Allow the"}[newcomer.name])
    assert count() == 1
    terminal.press("Enter")
    until(lambda: count() == 0, "the bookmark to go")


def test_uninstall_works_after_the_agent_has_rewritten_its_settings(box, newcomer):
    box.json("install", "--json")
    manage(newcomer, "mcp", "add", "other", "--", "true")
    assert "ccwatch" in manage(newcomer, "mcp", "list")

    box.json("uninstall", "--json")

    servers = manage(newcomer, "mcp", "list")
    assert "other" in servers
    assert "ccwatch" not in servers


def test_doctor_knows_the_real_agent_and_all_of_its_records(world, box, newcomer):
    (world.root / "bin" / newcomer.name).symlink_to(newcomer.binary)
    box.json("install", "--json")
    newcomer.headless("Go. [[sh true]] [[say Done.]]").communicate()

    findings = box.json("doctor", "--json")["findings"]

    assert [each for each in findings if each["level"] != "ok"] == []
    program, folder = (each for each in findings if each["check"] == "agents")
    assert (folder["sessions"], folder["versions"]) == (1, [program["version"]])


def test_the_printed_setting_lets_codex_signal_from_its_sandbox(world, box, codex):
    as_a_new_user(codex)
    [host] = box.json("install", "--json")["hosts"]
    cursor = box.arm("--channel", "shell")

    def signal(body):
        prompt = f"Go. [[sh {CCWATCH} signal shell {body}]] [[say Tried.]]"
        codex.headless(prompt, "--sandbox", "workspace-write").communicate()

    signal("before")
    with (world.home / ".codex/config.toml").open("a") as settings:
        settings.write("\n" + host["notes"][-1].partition("\n")[2])
    signal("after")

    events = box.json("wait", cursor, "--timeout", "0")["events"]
    assert [event["body"] for event in events] == ["after"]


@pytest.mark.parametrize("folder", [".", "plugin"])
def test_claude_code_finds_the_marketplace_and_the_plugin_valid(claude, folder):
    assert "Validation passed" in manage(
        claude, "plugin", "validate", "--strict", str(REPOSITORY / folder)
    )


def test_the_plugin_gives_claude_code_the_tools_and_the_skill(box, claude):
    as_a_new_user(claude)
    manage(claude, "plugin", "marketplace", "add", str(REPOSITORY))
    manage(claude, "plugin", "install", "ccwatch@ccwatch")
    server = "plugin_ccwatch_ccwatch"

    def start(prompt):
        claude.headless(prompt, "--allowedTools", f"mcp__{server}").communicate()

    uses_both_tools(claude, box, start, server)
    assert "Claude Code has the plugin." in box.run("doctor").stdout
