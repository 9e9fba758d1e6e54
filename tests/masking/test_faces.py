"""A secret in every field of a transcript, and none in what any command, tool or route shows.

The faces come from their registries, so a new one fails here until it is tried or excused.
"""

import json
import re
from contextlib import closing

import pytest
from harness import Box, ClaudeActor, CodexActor, McpClient
from harness.box import CCWATCH
from harness.tui import Tmux
from harness.web import Site
from index.asking import compact, entitle
from release.parts import commands, name_of

from ccwatch_cli.web.app import ROUTES
from ccwatch_mcp.server import TOOLS

MARK = "Zq9X"
TOKEN = "gh" + "p_" + MARK * 9
#: Claude Code names a folder after the directory, and there keeps only letters and digits.
FOLDER = "AI" + "za" + MARK * 9
SAID = f"walrus {TOKEN}"
#: No part of it can be recognised alone, and wherever a text is cut, the cut falls in one.
ADDRESS = f"db://me:{MARK}!{MARK}!{MARK}!{MARK}!{MARK}!{MARK}@h"
LONG = f"walrus {' '.join([ADDRESS] * 150)}"

COMMANDS = {
    "wait arm": "{claude} {codex} {failed}",
    "wait close": "{cursor} --session {claude}",
    "wait list": "",
    "wait on": "{claude} {codex} {failed} {blocked} --since prompt --timeout 20",
    "wait resume": "{cursor} --timeout 20 --full",
    "wake cancel": "none",
    "wake list": "",
    "wake set": "{cursor}",
    "channels": "",
    "inbox": "",
    "ps": "",
    "search": "walrus",
    "recall": "walrus",
    "list": "",
    "show": "{claude} --tools",
    "anchor list": "",
    "anchor new": "--session {claude}",
    "recover": "--session {claude}",
    "bookmark save": "{claude}",
    "bookmark list": "",
    "bookmark show": "{claude}",
    "bookmark tag": "{claude} more",
    "bookmark undelete": "{claude}",
    "bookmark restore": "{claude}",
    "bookmark export": "{claude} {other} --new-id",
    "bookmark delete": "--tag kept",
    "sync": "",
    "sources": "",
    "prune": "--matching walrus",
    "doctor": "",
    "daemon status": "",
}
OTHER_COMMANDS = {
    "tried by a test of their own, below": "tail hook tui serve serve-mcp",
    "tried on a real hub, in tests/hub/test_privacy.py": "hub",
    "tried with a stand-in for the desktop, in tests/shell/test_notify.py": "notify",
    "they print a wait's result, by the code of `wait`": "ask ask-waiter run",
    "they show no text of a session's": "answer stop attach",
    "its job is the exact command, in the exact directory": "resume",
    "they read no transcript of the user's": "signal install uninstall completion demo daemon",
}
CALLS = {
    "wait_for_session": {"cursor": "{cursor}"},
    "send_session_signal": {"channel": "other", "body": "Hello."},
    "ask_session": {"session_id": "{codex}", "text": "Hello.", "max_wait_seconds": "0"},
    "read_message": {"message_id": "{question}"},
    "cancel_message": {"message_id": "{question}"},
    "ask_waiter": {"text": "Which?", "max_wait_seconds": "0"},
    "answer_message": {"message_id": "{question}", "text": "This."},
    "request_wake": {"cursor": "{cursor}"},
    "search_sessions": {"query": "walrus"},
    "recall": {"query": "walrus"},
    "get_session_messages": {"session_id": "{claude}", "include_tools": "true"},
    "show_bookmark": {"session_id": "{claude}"},
    "restore_bookmark": {"session_id": "{claude}"},
    "export_bookmark": {"session_id": "{claude}", "directory": "{other}", "new_id": "true"},
    "delete_bookmark": {"tag": "kept"},
}


class Scene:
    def __init__(self, box):
        self.box = box
        (other := box.home / "other").mkdir()
        (box.cwd / FOLDER).mkdir()
        (box.cwd / "CLAUDE.md").write_text(SAID)
        self.claude = claude = ClaudeActor(box).launch(name=SAID)
        claude.turn(LONG, SAID)
        compact(claude, SAID)
        claude.prompt(LONG)
        claude._reply({"type": "thinking", "thinking": SAID}, "tool_use")
        claude.result(claude.call(LONG), LONG)
        path = f"{box.cwd}/{TOKEN}/a"
        self.use("Write", {"file_path": path, "content": SAID}, toolUseResult={"filePath": path})
        self.use("Bash", {"command": LONG}, toolDenialKind="user-rejected")
        job = {"command": LONG, "description": SAID, "run_in_background": True}
        self.use("Bash", job, toolUseResult={"backgroundTaskId": "b1"})
        claude.record("system", subtype="informational", content=SAID, gitBranch=f"fix/{TOKEN}")
        entitle(claude, LONG)
        claude.record("custom-title", customTitle=SAID)
        claude.finish(LONG)
        claude.announce("shell")
        codex = CodexActor(box).launch()
        codex.prompt(SAID)
        codex.result(codex.call(SAID), SAID)
        codex.finish(SAID)
        (failed := ClaudeActor(box, cwd=box.cwd / FOLDER).launch()).prompt(SAID)
        failed.fail(f"API Error: 500 {LONG}")
        (blocked := ClaudeActor(box).launch()).prompt(SAID)
        blocked.call(LONG)
        blocked.announce("waiting", "permission prompt")
        box.json("signal", "news", LONG, "--json")
        box.json("bookmark", "save", claude.id, "--tag", "kept", "--summary", SAID, "--json")
        box.json("anchor", "new", "--session", claude.id, "--json")
        ids = {"claude": claude.id, "codex": codex.id, "failed": failed.id, "blocked": blocked.id}
        cursor = box.arm(*ids.values(), "--since", "prompt", "--all", env=claude.env)
        asker = ClaudeActor(box).turn().env
        question = box.json("ask-waiter", LONG, "--timeout", "0", env=asker, code=2)["message_id"]
        box.json("answer", question, LONG)
        self.names = ids | {"cursor": cursor, "other": other, "question": question}

    def use(self, tool, given, **outcome):
        call_id = f"toolu_{len(self.claude.path.read_bytes())}"
        self.claude._reply(
            {"type": "tool_use", "id": call_id, "name": tool, "input": given}, "tool_use"
        )
        block = {"type": "tool_result", "tool_use_id": call_id, "content": SAID}
        block["is_error"] = "toolDenialKind" in outcome
        self.claude.record("user", message={"role": "user", "content": [block]}, **outcome)

    def run(self, name, *more):
        arguments = COMMANDS[name].format(**self.names).split()
        done = self.box.run(*name.split(), *arguments, *more)
        assert done.returncode != 64, done.stderr
        return done.stdout + done.stderr


@pytest.fixture(scope="module")
def scene(tmp_path_factory):
    with Box(tmp_path_factory.mktemp("planted").resolve()) as box:
        yield Scene(box)


def leaks(text):
    return re.findall(f".{{0,60}}{MARK}", text)[:3]


def options_of(name):
    [command] = (each.command for each in commands() if name_of(each) == f"ccwatch {name}")
    return {option for each in command.params for option in each.opts}


def test_every_command_is_tried_or_excused():
    excused = " ".join(OTHER_COMMANDS.values()).split()
    leaves = [name_of(x).split()[1:] for x in commands() if not hasattr(x.command, "commands")]
    assert [x for x in leaves if " ".join(x) not in COMMANDS and x[0] not in excused] == []


@pytest.mark.parametrize("name", COMMANDS)
def test_no_command_shows_a_secret_unless_told_to(scene, name):
    options = options_of(name)
    for form in ("--json", "--text"):
        assert form not in options or leaks(scene.run(name, form)) == []
    assert leaks(scene.run(name)) == []
    if "--reveal" in options:
        assert MARK in scene.run(name, "--json", "--reveal")


def test_the_secret_is_in_every_field_of_an_event(scene):
    """Or the other tests would prove nothing of these."""
    claude, failed, blocked = (scene.names[each] for each in ("claude", "failed", "blocked"))
    fields = {
        (claude, "--ignore-background"): ("name", "excerpt", "files_changed", "denied"),
        (claude,): ("background",),
        (failed,): ("failure",),
        (blocked,): ("excerpt",),
    }
    for asked, keys in fields.items():
        command = "wait", "on", *asked, "--since", "prompt"
        [masked], [revealed] = (scene.box.json(*command, *x)["events"] for x in ([], ["--reveal"]))
        assert (masked["masked"], revealed.get("masked")) == (True, None)
        for key in keys:
            assert MARK in json.dumps(revealed[key])
            assert "[masked]" in json.dumps(masked[key])


def test_no_tool_shows_a_secret(scene):
    client = McpClient(scene.box, env=scene.claude.env)
    for name in TOOLS:
        given = {key: each.format(**scene.names) for key, each in CALLS.get(name, {}).items()}
        result = client.call(name, **given)
        assert result.get("error") != "invalid_argument", (name, result)
        assert leaks(json.dumps(result)) == [], name
        if name == "ask_waiter":  # Left open, it would end the waits of other tests.
            scene.box.json("answer", result["message_id"], "This.")


def test_no_route_shows_a_secret(scene):
    site, masked = Site(scene.box), 0
    for route in (each for each in ROUTES if "GET" in getattr(each, "methods", ())):
        for name in ("claude", "failed"):
            path = route.path.format(session=scene.names[name], sequence=1, time="2026-01-31")
            reply = site.get(f"{path}?q=walrus&tools=1")
            if reply.status == 303:
                reply = site.get(reply.headers["Location"])
            assert reply.status == 200 or name == "failed", path
            assert leaks(reply.text) == [], path
            masked += "[masked]" in reply.text
    assert masked >= 10
    form = site.bearer | {"Content-Type": "application/x-www-form-urlencoded"}
    for route in (each for each in ROUTES if "POST" in getattr(each, "methods", ())):
        path = route.path.format(session=scene.names["failed"])
        reply = site.request("POST", path, form, f"directory={scene.names['other']}")
        assert leaks(reply.text + site.get(reply.headers.get("Location", "/")).text) == [], path


def test_the_hook_and_the_terminal_ui_show_no_secret(scene):
    scene.box.arm(scene.names["codex"], "--name", SAID, env=scene.claude.env)
    event = json.dumps({"session_id": scene.claude.id}).encode()
    reminder = scene.box.run("hook", "compact", input=event).stdout
    assert ("[masked]" in reminder, leaks(reminder)) == (True, [])

    terminal = Tmux(scene.box, CCWATCH, "tui")
    terminal.sees("db://me:[masked]")
    assert leaks(terminal("capture-pane", "-p")) == []


def test_tail_shows_no_secret_unless_told_to(scene):
    for more in ([], ["--json"], ["--json", "--reveal"]):
        with closing(scene.box.start("tail", "--until", "blocked", *more)) as tail:
            assert bool(leaks(line := tail.line())) == ("--reveal" in more)
            assert "walrus" in line


def test_a_phrase_is_matched_against_the_unmasked_text(scene):
    asked = scene.names["codex"], "--phrase", TOKEN, "--since", "start", "--timeout", "0"
    [event] = scene.box.json("wait", "on", *asked)["events"]
    assert (event["excerpt"], event["masked"]) == ("walrus [masked]", True)


def test_a_signals_body_reaches_its_receiver_as_it_was_sent(scene):
    [event] = scene.box.json("wait", "on", "--channel", "news", "--since", "start")["events"]
    assert (event["body"], event.get("masked")) == (LONG, None)


def test_an_error_quotes_no_secret(scene):
    assert "[masked]" in scene.box.error("show", f"no such {TOKEN}", "--json")["message"]


def test_the_setting_switches_masking_off_for_tools(box):
    agent = ClaudeActor(box).launch().turn(SAID)
    box.state.mkdir()
    (box.state / "config.toml").write_text("[index]\nmask_secrets = false\n")
    client = McpClient(box)

    armed = client.call("wait_for_session", session_id=agent.id, since="prompt")
    [event] = client.call("wait_for_session", cursor=armed["cursor"])["events"]

    assert armed["targets"][0]["last_turn"]["excerpt"] == event["excerpt"] == SAID
    assert "masked" not in event
