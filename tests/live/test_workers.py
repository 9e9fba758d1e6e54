"""`run`, `stop` and `attach` on the real agents."""

import json
import shlex
from pathlib import Path

import psutil
from harness.box import is_running
from live.steps import (
    ANSWER,
    GATED,
    PATIENCE,
    QUICK,
    at_work,
    command_line,
    in_a_repository,
    use_background_server,
)
from rig import until
from rig.driver import Terminal
from watch.scenes import only


def headless(agent, prompt, *arguments):
    return shlex.split(command_line(agent, prompt, *arguments))


def in_tmux(world):
    """The variable of a shell in the rig's tmux."""
    world.tmux("new-session", "-d", "-x", "200", "-y", "50", "sleep", "3600")
    return {"TMUX": world.tmux("display-message", "-p", "#{socket_path},#{pid},0").strip()}


def rows_of(box):
    return {row.get("name"): row for row in box.json("ps", "--json")["sessions"]}


def test_a_headless_worker_answers_fails_and_is_stopped(world, box, agent):
    in_a_repository(world)
    prompt = f"Go. [[sh echo fixed > fix.txt]] [[gate work]] [[say {ANSWER}]]"
    start = "run", "--no-wait", "--json", "--name"
    arguments = ("-s", "workspace-write") if agent.name == "codex" else ()
    command = headless(agent, prompt, *arguments)
    fixer = box.json(*start, "fixer", "--worktree", "--", *command, env=agent.env)
    # Nothing but the order of their starts tells these two apart.
    twins = [box.start(*start, x, "--", *headless(agent, GATED), env=agent.env) for x in "ab"]
    for twin in twins:
        twin.process.stdin.close()
    a, b = (twin.result(PATIENCE) for twin in twins)
    sessions = {name: row["session_id"] for name, row in rows_of(box).items()}
    assert sessions == {each["name"]: each["session_id"] for each in (fixer, a, b)}
    assert len(set(sessions.values())) == 3

    until(lambda: all(box.json("show", x, "--json")["messages"] for x in "ab"), "their prompts")
    stopped = box.json("stop", "a", "--json")
    assert (stopped["status"], stopped["forced"]) == ("stopped", False)
    assert only(box.json("wait", "a"), "name", "outcome") == ("a", "interrupted")
    world.model.gate("work").set()
    assert only(box.json("wait", "b"), "session_id", "excerpt") == (b["session_id"], ANSWER)
    assert box.run("wait", "fixer", "--text").stdout == f"{ANSWER}\n"
    assert Path(fixer["worktree"], "fix.txt").read_text() == "fixed\n"
    until(lambda: ANSWER in Path(fixer["log"]).read_text(), "the answer in its log")

    error = box.error("run", "--", *headless(agent, QUICK, "--no-such-option"), env=agent.env)
    assert error["exit_code"] == {"claude": 1, "codex": 2}[agent.name]
    assert "--no-such-option" in error["last_lines"]


def test_a_lead_starts_a_terminal_that_is_a_session_of_its_own(world, box, claude):
    claude.env |= in_tmux(world)
    world.model.scripts["task"] = f"[[say {ANSWER}]]"
    (script := world.cwd / "lead.sh").write_text(
        f"ccwatch run --terminal --name helper -- {claude.binary} 'Go. [[play task]]' > result"
    )
    claude.headless(f"Lead. [[sh sh {script}]] [[say Over.]]").communicate()
    result = json.loads((world.cwd / "result").read_text())
    assert only(result, "name", "excerpt") == ("helper", ANSWER)

    found = box.json("attach", "helper", "--json")
    assert world.tmux("display-message", "-p", "#{pane_id} #W").split() == [found["pane"], "helper"]
    _terminal_in(world, found["pane"]).send("/clear")
    first = only(result, "session_id")
    until(lambda: rows_of(box).get("helper", {}).get("session_id") not in (None, first), "its name")
    assert box.json("stop", first, "--json")["status"] == "not_running"
    assert box.json("stop", "helper", "--json")["pids"] == [found["pid"]]
    until(lambda: found["pane"] not in world.tmux("list-panes", "-a"), "its window to close")


def test_terminals_on_codexs_server_are_known_and_stopped_one_by_one(world, box, codex):
    use_background_server(codex)
    _, by_hand = at_work(codex, "By hand. [[gate never]]", headless=False)
    (server,) = (x for x in psutil.process_iter() if _is_server_of(world, x))
    env, start = codex.env | in_tmux(world), ("run", "--terminal", "--no-wait", "--json", "--name")
    starts = [box.start(*start, name, "--", codex.binary, env=env) for name in "ab"]
    a, b = (each.result(PATIENCE) for each in starts)
    rows = rows_of(box)
    # Codex gives a thread a name of its own, some time after the first prompt.
    assert ["pid" in row for row in rows.values() if row["session_id"] == by_hand] == [False]
    for worker in (a, b):
        row = rows[worker["name"]]
        assert (row["session_id"], row["pid"]) == (worker["session_id"], worker["pid"])

    # The transcript is the witness that each name has the thread of its own terminal.
    for name in "ba":
        pane, prompt = box.json("attach", name, "--json")["pane"], f"{name}. [[gate {name}]]"
        (terminal := _terminal_in(world, pane)).see("scripted-model")
        terminal.send(f"{prompt} [[say From {name}.]]")
        world.requested(f"{prompt} [[say From {name}.]]")
    assert box.error("stop", f"pid:{server.pid}")["error"] == "not_allowed"
    assert box.json("stop", "a", "--json")["pids"] == [a["pid"]]
    assert only(box.json("wait", "a"), "session_id", "outcome") == (a["session_id"], "interrupted")
    cursor = box.arm(by_hand)
    assert box.json("stop", by_hand, "--json")["status"] == "stopped"
    assert only(box.json("wait", cursor), "outcome") == "interrupted"
    assert is_running(server)
    world.model.gate("b").set()
    assert only(box.json("wait", "b"), "session_id", "excerpt") == (b["session_id"], "From b.")


#: What the lead runs, one command of its model's after another.
LEAD_STEPS = {
    "start": """
ccwatch run --no-wait --worktree --name asker -- "$CLAUDE" -p 'Choose. [[play asker]]'
ccwatch run --no-wait --worktree --name doomed -- "$CODEX" exec 'Linger. [[gate never]]'
ccwatch run --no-wait --worktree --name writer --terminal -- "$CODEX" 'Write. [[say A draft.]]'
""",
    "answer": """
asked=$(ccwatch wait asker)
id=${asked#*'"message_id":'}; id=${id#*'"'}
ccwatch answer "${id%%'"'*}" port-8443
""",
    "follow": """
ccwatch wait writer --text > draft
ccwatch ask writer 'Shorten it. [[say A short draft.]]' --check
""",
    "collect": """
ccwatch stop doomed
ccwatch wait on asker writer doomed --all --since prompt > results
""",
}


def test_a_lead_runs_three_workers_with_no_command_but_ccwatchs(world, box, claude, codex):
    in_a_repository(world)
    use_background_server(codex)
    codex.configure()
    claude.env |= codex.env | in_tmux(world) | {"CLAUDE": claude.binary, "CODEX": codex.binary}
    question = json.dumps({"text": "Which port?", "max_wait_seconds": 600})
    world.model.scripts["asker"] = (
        f"[[gate ask]] [[mcp ccwatch.ask_waiter {question}]] [[say I use <seen (port-[0-9]+)>.]]"
    )
    for name, script in LEAD_STEPS.items():
        (world.home / name).write_text(script)
    prompt = "Lead. " + " ".join(f"[[sh sh -e ~/{name}]]" for name in LEAD_STEPS) + " [[say Over.]]"
    lead = claude.headless(prompt)
    until(lambda: box.daemon_status().get("waits"), "the lead to wait", 3 * PATIENCE)
    world.model.gate("ask").set()
    lead.communicate(timeout=3 * PATIENCE)

    outputs = [world.requested(prompt, step).tool_output for step in (1, 2, 3, 4)]
    assert not any("Exit code" in each for each in outputs), outputs
    assert (world.cwd / "draft").read_text() == "A draft.\n"
    events = json.loads((world.cwd / "results").read_text())["events"]
    assert [(x["name"], x["provider"], x["outcome"], x.get("excerpt")) for x in events] == [
        ("asker", "claude", "completed", "I use port-8443."),
        ("writer", "codex", "completed", "A short draft."),
        ("doomed", "codex", "interrupted", None),
    ]
    for name in ("asker", "writer", "doomed"):
        session = box.json("show", name, "--json")["session"]
        assert session["cwd"] == str(world.cwd / ".worktrees" / name)


def _is_server_of(world, process):
    try:
        line = process.cmdline()
    except psutil.Error:
        return False
    return "--listen" in line and line[0].startswith(str(world.home))


def _terminal_in(world, pane):
    terminal = Terminal.__new__(Terminal)
    terminal.world, terminal.pane = world, pane
    return terminal
