"""A real session asks for a wake, ends its turn, and is prompted once."""

import json

import pytest
from harness import until
from watch.scenes import only

LEAD = "[ccwatch] You asked to be woken"


def prompts_in(exchange):
    return json.dumps(exchange.body).count(LEAD)


def wakes(box):
    return box.json("wake", "list", "--json")["wakes"]


@pytest.mark.parametrize("kill_daemon", [False, True], ids=["undisturbed", "daemon-killed"])
def test_a_terminal_session_sleeps_for_free_and_is_prompted_once(box, world, agent, kill_daemon):
    cursor = box.arm("--channel", "news")
    request = f'[[mcp ccwatch.request_wake {{"cursor": "{cursor}"}}]]'
    agent.interactive().send(f"Sleep. {request} {request} [[say Asleep.]]")
    [wake] = until(lambda: wakes(box), "the wake", 60)
    own = wake["session_id"]
    asleep = box.json("wait", "on", own, "--until=turn_end", "--since=prompt", "--timeout=50")
    assert asleep["events"][0]["excerpt"] == "Asleep."
    told = box.run("wait", "on", own, "--text", "--timeout=50").stderr
    assert "waits for a signal on: news" in told
    requests = len(world.model.exchanges)
    if kill_daemon:
        box.kill_daemon()
    alone = {"CCWATCH_NO_DAEMON": "1"}  # So that nothing but the supervisor restarts the daemon.
    box.json("wait", asleep["cursor"], "--timeout", "3", code=2, env=alone)
    assert len(world.model.exchanges) == requests

    box.json("signal", "news", "Secret words.", env=alone)

    box.json("wait", asleep["cursor"], "--timeout", "50", env=alone)
    assert [each["status"] for each in wakes(box)] == ["delivered"]
    until(lambda: box.daemon_status()["wakes"] == 0, "the wake's end")
    cursor = box.arm(own, "--until=turn_end", "--since=start")
    turns = box.json("wait", cursor, "--timeout", "0")["events"]
    assert [turn["excerpt"] for turn in turns] == ["Asleep.", "Nothing further."]
    assert max(map(prompts_in, world.model.exchanges)) == 1
    assert not any("Secret words" in json.dumps(each.body) for each in world.model.exchanges)


def test_a_headless_run_is_told_at_once_what_to_do_instead(box, world, agent):
    cursor = box.arm("--channel", "news")
    prompt = f'Sleep. [[mcp ccwatch.request_wake {{"cursor": "{cursor}"}}]] [[say Done.]]'
    agent.headless(prompt).communicate(timeout=90)
    told = json.dumps(world.requested(prompt, 1).body)
    assert "This session cannot be woken" in told and "Instead, call wait_for_session" in told
    assert wakes(box) == []


def test_codex_on_its_background_server_is_prompted(box, codex):
    codex.settings["features"]["daemon_auto_start"] = True
    cursor = box.arm("--channel", "news")
    request = f'[[mcp ccwatch.request_wake {{"cursor": "{cursor}", "timeout": "2s"}}]]'
    codex.interactive().send(f"Sleep. {request} [[say Asleep.]]")
    until(lambda: [each["status"] for each in wakes(box)] == ["delivered"], "delivery", 90)


def test_claude_asks_from_its_shell_and_a_wake_during_its_turn_joins_it(box, claude):
    cursor = box.arm("--channel", "news")
    commands = f"[[sh ccwatch wake set {cursor} --timeout 0; sleep 2]]"
    claude.interactive().send(f"Sleep. {commands} [[say Asleep.]]")
    until(lambda: [each["status"] for each in wakes(box)] == ["delivered"], "delivery", 90)


def in_mode(claude, mode, *arguments):
    claude.env["IS_SANDBOX"] = "1"  # The rig's user is root, who may not bypass otherwise.
    claude.settings["skipDangerousModePermissionPrompt"] = True
    return claude.interactive("--permission-mode", mode, *arguments)


def put_to_sleep(box, terminal):
    cursor = box.arm("--channel", "news")
    terminal.send(f'Sleep. [[mcp ccwatch.request_wake {{"cursor": "{cursor}"}}]] [[say Asleep.]]')
    own = until(lambda: wakes(box), "the wake", 60)[0]["session_id"]
    box.json("wait", "on", own, "--until=turn_end", "--since=prompt", "--timeout=50")
    return own


def assert_woken_once(box, world):
    until(lambda: [each["status"] for each in wakes(box)] == ["delivered"], "delivery", 60)
    assert until(lambda: max(map(prompts_in, world.model.exchanges)), "the model's request") == 1


@pytest.mark.parametrize("mode", ["acceptEdits", "plan", "dontAsk", "auto", "bypassPermissions"])
def test_a_wake_reaches_the_model_in_each_other_permission_mode(box, world, claude, mode):
    cursor = box.arm("--channel", "news")
    terminal = in_mode(claude, mode)
    terminal.send("Hello. [[say Asleep.]]")
    [path] = until(claude.transcripts, "a transcript")
    until(lambda: f'"permissionMode":"{mode}"' in path.read_text(), "the mode")
    # Asked for from outside, since some modes would not let the model ask.
    box.json("wake", "set", cursor, "--timeout=0", env={"CLAUDE_CODE_SESSION_ID": path.stem})
    assert_woken_once(box, world)


def test_a_wake_follows_clear_and_is_told_at_the_resume(box, world, claude):
    first = put_to_sleep(box, terminal := in_mode(claude, "bypassPermissions"))
    terminal.send("/clear")
    until(lambda: wakes(box)[0]["session_id"] != first, "the move")
    terminal.send("Hello. [[say Cleared.]]")
    second = wakes(box)[0]["session_id"]
    box.json("wait", "on", second, "--since=prompt", "--timeout=50")
    terminal.exit()
    box.json("signal", "news", "Here.")
    until(lambda: "resumed" in wakes(box)[0].get("reason", ""), "a due wake")

    in_mode(claude, "bypassPermissions", "--resume", second)

    assert_woken_once(box, world)


def test_done_follows_a_sleeper_into_the_background(box, claude):
    first = put_to_sleep(box, terminal := claude.interactive())
    cursor = box.arm(first, "--since=prompt")
    terminal.send("/background")
    until(lambda: wakes(box)[0]["session_id"] != first, "the move", 60)
    asleep = box.json("wait", cursor, "--timeout=50")
    assert only(asleep, "kind", "reason", "predecessor_id") == ("blocked", "signal", first)
    box.json("signal", "news", "Here.")
    woken = box.json("wait", asleep["cursor"], "--timeout=50")
    assert only(woken, "outcome", "excerpt") == ("completed", "Nothing further.")
