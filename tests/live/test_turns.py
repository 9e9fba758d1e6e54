"""A shell waits for a real agent's turn."""

import pytest
from harness import until
from live.steps import ANSWER, PATIENCE, at_work, sessions_of, state_of
from watch.scenes import only

in_each_mode = pytest.mark.parametrize("headless", [True, False], ids=["headless", "terminal"])


def test_a_headless_run_wakes_a_shell_waiter_exactly_once(world, box, agent):
    prompt = f"Go. [[gate work]] [[say Running them.]] [[sh true]] [[say {ANSWER}]]"
    _, session = at_work(agent, prompt)
    cursor = box.arm(session, "--until", "turn_end,exit")
    assert state_of(box, cursor) == "running"
    follower = box.start("wait", cursor, "--follow")
    world.model.gate("work").set()

    events = []
    while not events or events[-1]["kind"] != "exit":
        events += (result := follower.result(PATIENCE))["events"]
    ends = [(each["session_id"], each["outcome"], each["excerpt"]) for each in events[:-1]]
    assert ends == [(session, "completed", ANSWER)]
    assert state_of(box, result["cursor"]) == "exited"


@in_each_mode
def test_a_worker_killed_mid_turn_ends_the_wait(box, agent, headless):
    worker, session = at_work(agent, headless=headless)
    cursor = box.arm(session, "--until=turn_end")
    assert state_of(box, cursor) == "running"
    waiter = box.start("wait", cursor, "--check")
    box.await_clients(1)
    worker.kill()
    verdict = only(waiter.result(), "outcome", "inferred", "reason")
    assert (verdict, waiter.code()) == (("interrupted", True, "agent_gone"), 4)


def test_a_resumed_codex_makes_its_lock_file_anew(world, box, codex):
    """The file's time bounds its holder's start, which a step of the clock would move."""
    worker, session = at_work(codex)
    lock = world.home / f".codex/thread-writer-locks/{session}.lock"
    made_at = lock.stat().st_mtime_ns
    worker.kill()
    box.json("wait", "on", session, "--until=exit")
    codex.headless(prompt := "Again. [[gate more]] [[say Done.]]", "resume", session)
    world.requested(prompt)
    assert lock.stat().st_mtime_ns > made_at


def test_a_queued_prompt_keeps_a_terminal_from_being_idle(world, box, agent):
    terminal, session = at_work(agent, headless=False)
    waiter = box.start("wait", box.arm(session, "--until", "idle"))
    terminal.send("And lint. [[say Lint is clean.]]", "Tab" if agent.name == "codex" else "Enter")
    if agent.name == "claude":  # A key is not yet a queued prompt.
        [transcript] = world.home.glob(f".claude/projects/*/{session}.jsonl")
        until(lambda: b"And lint." in transcript.read_bytes(), "the prompt to be queued")
    world.model.gate("work").set()
    assert only(waiter.result(PATIENCE), "excerpt") == "Lint is clean."


def test_escape_and_clear_are_seen_in_claude(box, claude):
    terminal, session = at_work(claude, headless=False)
    cursor = box.arm(session, "--until", "turn_end,exit")
    terminal.press("Escape")
    interrupted = box.json("wait", cursor)
    assert only(interrupted, "kind", "outcome") == ("turn_end", "interrupted")

    terminal.press("C-u")  # An early Escape puts the prompt back in the editor.
    terminal.send("/clear")
    kind, successor = only(box.json("wait", interrupted["cursor"]), "kind", "successor_id")
    assert (kind, {session, successor}) == ("exit", set(sessions_of(claude)))
