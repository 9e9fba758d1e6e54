"""The recipes of docs/recipes.md, run as they are written on the real agents."""

import json
import shutil
import sys

import pytest
from harness import until
from harness.recipes import blocks_under, start_script
from live.steps import (
    ANSWER,
    PATIENCE,
    QUICK,
    in_a_repository,
    sessions_of,
    shown,
    use_background_server,
)
from watch.scenes import only

NEWS = "Version 2 is live."


@pytest.fixture
def run(world, box, claude, codex):
    """Starts a script in a git work tree, with both agents on its PATH."""
    if not shutil.which("git", path=world.env["PATH"]):
        pytest.skip("git is not installed")
    in_a_repository(world)
    for agent in (claude, codex):
        agent.configure()
        (world.root / "bin" / agent.name).symlink_to(agent.binary)
    return lambda script, **given: start_script(box, script, **claude.env | codex.env | given)


def outcome_of(script):
    return "".join(iter(lambda: script.line(PATIENCE), None)), script.code()


def failure_of(script):
    [sentence] = [x for x in script.process.stderr.read().decode().splitlines() if " failed (" in x]
    return sentence


def calls_under(heading):
    [block] = blocks_under(heading)
    return [f"[[mcp ccwatch.{line}]]" for line in block.splitlines()]


def send_news(run):
    [script] = blocks_under("A two-hour wait")
    assert run(script).code() == 0


@pytest.mark.parametrize("worker", ["codex exec", "claude -p"])
def test_delegating_prints_the_answer(run, worker):
    script = blocks_under("Hand over a task")[0].replace("codex exec", worker)
    assert outcome_of(run(script, TASK=QUICK)) == (f"{ANSWER}\n", 0)


def test_delegating_exits_4_for_a_failed_turn(run):
    lead = run(blocks_under("Hand over a task")[0], TASK="Go. [[http 400 No such model.]]")
    assert outcome_of(lead) == ("", 4)
    assert "No such model." in failure_of(lead)


def test_a_review_goes_back_and_forth_until_it_approves(world, box, run, claude, codex):
    # Each answer holds the script of the next, since the recipe passes it on as a prompt.
    task = "Go. [[say Draft. [[say Rename x. [[say Renamed. [[say APPROVED]]]]]]]]"
    use_background_server(codex)
    terminals = {"claude": claude.interactive(), "codex": codex.interactive()}
    until(lambda: len(box.json("ps", "--json")["sessions"]) == 2, "both sessions", PATIENCE)
    ids = {row["provider"]: row["session_id"] for row in box.json("ps", "--json")["sessions"]}
    earlier = box.arm(*ids.values(), "--all")
    for terminal in terminals.values():
        terminal.send(QUICK)
    box.json("wait", earlier, "--check")

    [script] = blocks_under("Review ping-pong")
    lead = run(script, TASK=task, AUTHOR=ids["claude"], REVIEWER=ids["codex"])
    assert outcome_of(lead) == ("Approved in round 2.\n", 0), lead.process.stderr.read()

    messages = box.json("inbox", "--json")["messages"][::-1]
    assert [(each["provider"], each["answer"].split()[0]) for each in messages] == [
        ("claude", "Draft."),
        ("codex", "Rename"),
        ("claude", "Renamed."),
        ("codex", "APPROVED"),
    ]


def test_fanning_out_gives_the_answers_and_names_the_failure(world, box, run):
    tasks = [f"Go. [[gate work]] [[{end}]]" for end in ("say One.", "http 400 Two.", "say Three.")]
    (world.cwd / "tasks.txt").write_text("".join(f"{task}\n" for task in tasks))
    [script] = blocks_under("Fan out and join")
    lead = run(script)
    for task in tasks:
        world.requested(task)
    box.await_waits(1)
    world.model.gate("work").set()

    assert outcome_of(lead) == ("One.\nThree.\n", 4)
    assert (failure := failure_of(lead)).startswith("task-1 ") and "Two." in failure


def test_the_readme_fans_out_from_python(world, box, run):
    tasks = [f"Go. [[gate work]] [[{end}]]" for end in ("say One.", "http 400 Two.", "say Three.")]
    (world.cwd / "tasks.txt").write_text("".join(f"{task}\n" for task in tasks))
    [code] = blocks_under("From Python", "README.md")
    lead = run('"$PYTHON" -c "$CODE" 2>agents.log', PYTHON=sys.executable, CODE=code)
    for task in tasks:
        world.requested(task)
    box.await_waits(1)
    world.model.gate("work").set()
    assert outcome_of(lead) == ("done completed One.\ndone failed None\ndone completed Three.\n", 0)


def test_claude_waits_in_a_background_command(world, box, run, claude):
    [command] = blocks_under("Claude Code in a terminal")
    prompt = f"Wait. [[bg {command.strip()}]] [[say Asleep.]] [[next]] [[say Awake.]]"
    claude.interactive().send(prompt)
    world.replied(prompt, step=1)
    box.await_waits(1)
    assert world.model.find(prompt, 2) is None

    send_news(run)
    assert "exit code 0" in json.dumps(world.requested(prompt, step=2).body)


def test_codex_waits_by_a_wake(world, box, run, codex):
    arm, wake = calls_under("Codex in a terminal")
    terminal = codex.interactive()
    terminal.send(prompt := f"Arm. {arm} [[say Armed.]]")
    cursor = shown(world, prompt, step=1)["cursor"]
    [session] = sessions_of(codex)
    box.json("wait", "on", session, "--until", "idle")
    terminal.send(prompt := f"Wait. {wake.replace('CURSOR', cursor)} [[say Asleep.]]")
    assert shown(world, prompt, step=1)["status"] == "pending"

    send_news(run)
    assert f"The cursor is {cursor}" in json.dumps(world.requested(prompt, step=2).body)
    assert only(box.json("wait", cursor, "--timeout", "0"), "body") == NEWS


def test_a_headless_run_waits_in_the_tool_call(world, box, run, agent):
    [wait] = calls_under("A headless run, or Gemini CLI")
    agent.headless(prompt := f"Wait. {wait} [[say Heard.]]")
    until(lambda: box.daemon_status().get("waits"), "the call", PATIENCE)

    send_news(run)
    assert only(shown(world, prompt, step=1), "body") == NEWS
