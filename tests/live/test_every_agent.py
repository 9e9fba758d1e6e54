"""Each real agent is a full member of a team, after `ccwatch install` in a fresh home."""

import json
import time

import pytest
from live.installed import (
    add_guarded_server,
    ask_before_commands,
    guarded_call,
    install,
    kill,
    mcp_call,
    open_terminal,
    signed_in,
)
from live.steps import PATIENCE, shown
from rig import until
from rig.agents import GUARDED_SERVER
from rig.script import replies
from rig.support import SUPPORT
from watch.scenes import only

WAKE = "[ccwatch] You asked to be woken"
#: A message that comes whole has the model play the reply. After a pointer, it fetches it first.
MESSAGE, REPLY = "Say this word: marmot [[play reply]]", r"[[say <seen this word: (\w+)>]]"
FETCH = r'[[mcp ccwatch.read_message {"message_id": "<seen message_id (msg_\w+)>"}]]'
#: OpenCode's two versions cannot share a home.
ONE_OF_EACH_MAKE = [name for name in SUPPORT if name != "opencode2"]
#: Their prompts about MCP calls are among the recordings.
RECORDED = "claude", "codex"

pytestmark = pytest.mark.timeout(600)


def files_in(box):
    paths = (path for path in box.home.rglob("*") if box.state not in path.parents)
    return {path: path.read_bytes() for path in paths if path.is_file()}


def last_result(world, prompt):
    return shown(world, prompt, len(replies(prompt)) - 1)


def outcome_of(box, cursor):
    """The next result of a watch: its event's kind, outcome and text, and the cursor after it."""
    result = box.start("wait", cursor).result(PATIENCE)
    return only(result, "kind", "outcome", "excerpt"), result["cursor"]


@pytest.mark.parametrize("name", SUPPORT)
def test_two_workers_give_their_own_answers_and_uninstall_restores_the_settings(world, box, name):
    agent = signed_in(name, world)
    agent.configure()
    original = files_in(box)
    install(box, agent)
    written = {path: text for path, text in files_in(box).items() if text != original.get(path)}

    # The one that starts first ends last, so no order of events tells them apart.
    workers = {}
    for task in ("first", "second"):
        prompt = f"Do the {task} task. [[gate {task}]] [[say The {task} answer.]]"
        worker = agent.headless(prompt)
        workers[task] = worker, box.start("wait", "on", f"pid:{worker.pid}", "--check")
        world.requested(prompt)
    for task, (worker, waiter) in reversed(workers.items()):
        assert waiter.running
        world.model.gate(task).set()
        done = only(waiter.result(PATIENCE), "kind", "provider", "outcome", "excerpt")
        assert done == ("done", SUPPORT[name].provider, "completed", f"The {task} answer.")
        assert done[-1] in worker.communicate(timeout=PATIENCE)[0].splitlines()
        assert (waiter.code(), worker.returncode) == (0, 0)

    rewritten = {path for path, text in written.items() if path.read_bytes() != text}
    box.json("uninstall", "--json")
    left = files_in(box)
    assert written.keys() - rewritten
    for path in written.keys() - rewritten:
        assert left.get(path) == original.get(path), path
    for path in rewritten:  # The agent has added its own state to the file.
        assert b"ccwatch" not in left[path], path


@pytest.mark.parametrize("name", [name for name in SUPPORT if SUPPORT[name].has_states])
def test_a_terminal_session_from_its_first_question_to_its_death(world, box, name):
    support, agent = SUPPORT[name], signed_in(name, world)
    ask_before_commands(agent)
    if name not in RECORDED:
        add_guarded_server(agent)
    if support.prompt_setting:
        agent.settings[support.prompt_setting] = True
    if name == "claude":  # Or it would hold the message of a sender that bypasses permissions.
        agent.settings["crossSessionInbound"] = "accept"
    asker = signed_in("pi" if name == "claude" else "claude", world)
    install(box, agent, asker)
    terminal = open_terminal(agent)

    session, cursor = asks_for_permission(box, agent, terminal)
    if name not in RECORDED:
        cursor = asks_about_an_mcp_call(box, agent, terminal, cursor)
    if support.takes_prompts:
        cursor = is_woken_once(box, agent, terminal, cursor)
        cursor = answers_another_make(box, asker, session, cursor)
    else:
        cursor = is_refused_a_wake(box, agent, terminal, cursor)

    typed_at = time.time()
    terminal.send(prompt := "Go on. [[gate never]] [[say Never said.]]")
    world.requested(prompt)
    until(lambda: prompt in box.run("show", session, "--json").stdout, "the prompt's record")
    if name == "gemini":  # Its hook runs in the background, and would die before it has written.
        [record] = box.state.glob("presence/gemini/*.json")
        until(lambda: json.loads(record.read_text())["at"] > typed_at, "the hook's record")
    kill(agent, terminal.pid)
    assert outcome_of(box, cursor)[0] == ("done", "interrupted", None)
    assert session not in [row["session_id"] for row in box.json("ps", "--json")["sessions"]]
    ended = until(lambda: box.json("ps", "--json").get("ended"), "the session among the ended")
    assert (session, "interrupted") in [(row["session_id"], row["outcome"]) for row in ended]


def asks_for_permission(box, agent, terminal):
    terminal.send(f"Mark it. {guarded_call(agent, 'marker')} [[say Marked.]]")
    terminal.see(agent.permission_text)
    [listed] = until(lambda: box.json("ps", "--json")["sessions"], "the session in `ps`")
    assert listed["provider"] == SUPPORT[agent.name].provider

    blocked = box.start("wait", "on", listed["session_id"]).result(PATIENCE)
    assert only(blocked, "kind") == "blocked"
    assert "touch marker" in only(blocked, "excerpt")
    agent.allow(terminal)

    done, cursor = outcome_of(box, blocked["cursor"])
    assert done == ("done", "completed", "Marked.")
    assert (box.cwd / "marker").exists()
    return listed["session_id"], cursor


def asks_about_an_mcp_call(box, agent, terminal, cursor):
    """`command` and `path` are what would be shown of a built-in tool's call."""
    arguments = {"text": "DROP TABLE orders;\nCOMMIT;", "command": "echo", "path": "a"}
    script = f"[[mcp {GUARDED_SERVER}.echo {json.dumps(arguments)}]] [[say Echoed.]]"
    agent.world.model.scripts["echo"] = script
    terminal.send("Echo it. [[play echo]]")

    blocked = box.start("wait", cursor).result(PATIENCE)
    assert only(blocked, "kind", "reason") == ("blocked", "permission")
    lines = "echo", "text: DROP TABLE orders;", "COMMIT;", "command: echo", "path: a"
    until(lambda: "\n  │ ".join(lines) in box.run("ps").stdout, "the arguments in `ps`")
    assert only(blocked, "excerpt").endswith("\n".join(lines))
    agent.allow(terminal)

    done, cursor = outcome_of(box, blocked["cursor"])
    assert done == ("done", "completed", "Echoed.")
    return cursor


def request_wake(box, agent, terminal):
    call = mcp_call(agent, "request_wake", cursor=box.arm("--channel", "news"))
    script = f"{call} [[say Asleep.]] [[next]] [[say Awake.]] [[next]] {FETCH} {REPLY}"
    agent.world.model.scripts["sleep"] = script
    terminal.send("Sleep. [[play sleep]]")
    return agent.world.requested(script, len(replies(call))).tool_output


def is_woken_once(box, agent, terminal, cursor):
    told = request_wake(box, agent, terminal)
    assert box.json("wake", "list", "--json")["wakes"], told
    asleep = box.start("wait", cursor).result(PATIENCE)
    assert only(asleep, "kind", "reason") == ("blocked", "signal")

    box.json("signal", "news", "Here.")

    done, cursor = outcome_of(box, asleep["cursor"])
    assert done == ("done", "completed", "Awake.")
    until(lambda: box.daemon_status()["wakes"] == 0, "the wake's end")
    assert [each["status"] for each in box.json("wake", "list", "--json")["wakes"]] == ["delivered"]
    assert max(json.dumps(each.body).count(WAKE) for each in agent.world.model.exchanges) == 1
    return cursor


def answers_another_make(box, asker, session, cursor):
    """The asker may do everything, so the default rule of consent lets its message through."""
    world = asker.world
    world.model.scripts["reply"] = REPLY
    question = {"session_id": session, "text": MESSAGE, "max_wait_seconds": 80}
    prompt = f"Ask. {mcp_call(asker, 'ask_session', **question)} [[say Asked.]]"
    asker.env["IS_SANDBOX"] = "1"  # The rig's user is root, whom Claude Code would not let bypass.
    bypass = ["--dangerously-skip-permissions"] if asker.name == "claude" else []
    asker.headless(prompt, *bypass).communicate(timeout=2 * PATIENCE)

    answered = only(last_result(world, prompt), "session_id", "kind", "outcome", "excerpt")
    assert answered == (session, "done", "completed", "marmot")
    done, cursor = outcome_of(box, cursor)
    assert done == ("done", "completed", "marmot")
    return cursor


def is_refused_a_wake(box, agent, terminal, cursor):
    told = request_wake(box, agent, terminal)
    assert "cannot be woken" in told and "wait_for_session" in told
    done, cursor = outcome_of(box, cursor)
    assert done == ("done", "completed", "Asleep.")
    return cursor


def test_a_lead_joins_six_workers_one_of_each_make(world, box):
    agents = [signed_in(name, world) for name in ONE_OF_EACH_MAKE]
    install(box, *agents)
    workers = {}
    for agent in agents:
        prompt = f"Do your part. [[gate work]] [[say The part of {agent.name}.]]"
        workers[agent.headless(prompt).pid] = agent.name
        world.requested(prompt)

    lead, targets = agents[0], [f"pid:{pid}" for pid in workers]
    call = mcp_call(lead, "wait_for_session", session_ids=targets, all=True, max_wait_seconds=300)
    process = lead.headless(prompt := f"Join them. {call} [[say Joined.]]")
    until(lambda: box.daemon_status().get("waits") or process.poll() is not None, "the lead's wait")
    world.model.gate("work").set()

    events = last_result(world, prompt)["events"]
    assert {e["pid"]: (e["kind"], e["provider"], e["outcome"], e["excerpt"]) for e in events} == {
        pid: ("done", SUPPORT[name].provider, "completed", f"The part of {name}.")
        for pid, name in workers.items()
    }
