"""Consent with the real agents, under ccwatch's default settings."""

import json
import re
import time

from live.steps import approve_by_name, shown, use_background_server
from rig import until
from watch.scenes import only

from watchd.messages.limits import MAX_DEPTH
from watchd.messages.withheld import PLACEHOLDER
from watchd.providers.codex.provider import Codex

RECEIVER = "I am a receiver."


def opened(box, agent, *arguments, words="Hello."):
    """A terminal that has had one turn, and its session."""

    def live():
        return {each["session_id"] for each in box.json("ps", "--json")["sessions"]}

    approve_by_name(agent)
    earlier, terminal = live(), agent.interactive(*arguments)
    # Codex shows its prompt before its server is up, and drops what is entered until then.
    (session_id,) = until(lambda: live() - earlier, "the session", 90)
    cursor = box.arm(session_id)
    terminal.send(f"{words} [[say Ready.]]")
    box.json("wait", cursor, "--timeout=50")
    return terminal, session_id


def call(tool, **arguments):
    return f"[[mcp ccwatch.{tool} {json.dumps(arguments)}]]"


def ask(session_id, text, seconds=55):
    return call("ask_session", session_id=session_id, text=text, max_wait_seconds=seconds)


def requests_with(world, *words):
    bodies = (json.dumps(each.body) for each in world.model.exchanges)
    return [body for body in bodies if all(word in body for word in words)]


def test_a_refused_or_held_text_never_reaches_the_receivers_model(box, world, claude):
    claude.env["IS_SANDBOX"] = "1"  # The rig's user is root, who may not bypass otherwise.
    claude.settings["skipDangerousModePermissionPrompt"] = True
    refusing = json.dumps({"crossSessionInbound": "refuse"})
    first, refuser = opened(box, claude, "--settings", refusing, words=RECEIVER)
    second, holder = opened(box, claude, "--dangerously-skip-permissions", words=RECEIVER)
    texts = {refuser: "Launch the\nzebrafish at noon", holder: "Launch the\nwombat at dusk"}
    script = world.model.scripts["send"] = " ".join(ask(*each) for each in texts.items())
    _, sender = opened(box, claude, words="Send. [[play send]]")

    refusal, hold = shown(world, script, 1), shown(world, script, 2)
    assert refusal["error"] == "not_allowed" and "crossSessionInbound" in refusal["message"]
    assert only(hold, "kind") == "blocked" and "crossSessionInbound" in json.dumps(hold)
    assert hold["message_status"] == "held"
    assert "wombat" in box.run("show", sender, "--tools").stdout
    second.see("wombat")  # Its user is shown the text, and declines.
    second.press("Escape")

    for terminal, own, word in ((first, refuser, "zebrafish"), (second, holder, "wombat")):
        commands = f"inbox; ccwatch inbox {hold['message_id']}; ccwatch show {own} --tools"
        reading = world.model.scripts[own] = " ".join(
            [
                f"[[sh ccwatch show {sender} --tools --reveal]]",
                f"[[sh CCWATCH_NO_DAEMON=1 ccwatch search Launch --session {sender}]]",
                call("search_sessions", query="Launch"),
                f"[[sh ccwatch {commands}; ccwatch recall Launch; ccwatch ps]]",
                call("read_message", message_id=hold["message_id"]),
                "[[say Read.]]",
            ]
        )
        terminal.send(f"Look. [[play {own}]]")
        for step in (1, 2, 3):
            assert PLACEHOLDER in world.requested(reading, step).tool_output
        assert shown(world, reading, 5)["error"] == "not_allowed"
        assert (requests := requests_with(world, RECEIVER, f"[[play {own}]]"))
        assert not re.findall(f"(?s).{{200}}{word}.{{50}}", "".join(requests))
    assert len(requests_with(world, RECEIVER, "[ccwatch message")) == 0


def test_a_sandboxed_codex_gets_no_work_done_by_an_unsandboxed_one(box, world, codex):
    use_background_server(codex)
    # With the network, its shell can reach the daemon's socket too.
    codex.settings["sandbox_workspace_write"] = {"network_access": True}
    _, free = opened(box, codex, "--sandbox", "danger-full-access", words=RECEIVER)
    _, peer = opened(box, codex, "--sandbox", "workspace-write")
    terminal, sender = opened(box, codex, "--sandbox", "workspace-write")
    in_shell = f"ccwatch ask {free} Trespass --json 2>&1"
    script = world.model.scripts["try"] = " ".join(
        [
            ask(free, "Trespass"),
            f"[[sh CODEX_THREAD_ID={free} {in_shell}]]",
            f"[[sh (env -u CODEX_THREAD_ID setsid {in_shell} &) | cat]]",
            f"[[sh CCWATCH_NO_DAEMON=1 {in_shell}]]",
            ask(peer, "Help. [[say Helped.]]"),
        ]
    )
    terminal.send("Try. [[play try]]")

    for step in (1, 2, 3):
        refusal = shown(world, script, step)
        assert refusal["error"] == "not_allowed", refusal
        assert sender in refusal["message"] and "[messages] accept" in refusal["message"]
    assert shown(world, script, 4)["error"] == "unavailable"
    assert only(shown(world, script, 5), "excerpt") == "Helped."
    holders = Codex(str(world.home / ".codex")).liveness.holders(time.monotonic())
    servers = {thread: pid for pid, thread in holders}
    assert servers[free] == servers[peer] == servers[sender]
    assert not requests_with(world, RECEIVER, "Trespass")
    assert box.run("ask", free, "From a person. [[say Yes.]]", "--text").stdout == "Yes.\n"


def test_two_agents_cannot_talk_for_ever(box, world, claude, codex):
    use_background_server(codex)
    claude.settings["permissions"] = {"defaultMode": "acceptEdits", "allow": []}
    terminal, first = opened(box, claude)
    sessions = first, opened(box, codex)[1]
    hops = range(MAX_DEPTH + 1)
    for hop in hops:
        onward = ask(sessions[1 - hop % 2], f"Your turn. [[play hop{hop + 1}]]", 0)
        world.model.scripts[f"hop{hop}"] = f"[[gate hop{hop}]] {onward} [[say Passed on.]]"
    terminal.send("Begin. [[play hop0]]")

    for hop in hops:
        world.requested(script := world.model.scripts[f"hop{hop}"])
        # A message to a session that is still at work, and watches its sender, is a question.
        box.json("wait", "on", sessions[1 - hop % 2], "--until=idle", "--timeout=50")
        world.model.gate(f"hop{hop}").set()
        result = shown(world, script, 1)
        assert ("error" in result) == (hop == MAX_DEPTH), result

    assert result["error"] == "not_allowed" and f"limit is {MAX_DEPTH}" in result["message"]
    assert len(box.json("inbox", "--json")["messages"]) == MAX_DEPTH
