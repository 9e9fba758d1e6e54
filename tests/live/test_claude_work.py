"""`done`, where Claude Code's work goes on in other processes than its terminal's."""

import json

import pytest
from harness import until
from live.steps import PATIENCE
from watch.scenes import only


def started(world, claude, script):
    """A terminal whose first turn waits at the gate `go`, and its session."""
    world.model.scripts["work"] = f"[[gate go]] {script}"
    terminal = claude.interactive()
    terminal.send("Go. [[play work]]")
    (transcript,) = until(claude.transcripts, "the transcript", PATIENCE)
    return terminal, transcript.stem


@pytest.mark.parametrize("mode", ["in-process", "tmux"])
def test_a_leads_turn_ends_before_its_teammate_and_its_work_after(world, box, claude, mode):
    claude.env["CLAUDE_CODE_EXPERIMENTAL_AGENT_TEAMS"] = "1"
    claude.settings["teammateMode"] = mode
    # It sends the lead back once, after longer than any evidence has to hold.
    hook = "grep -q 'Nearly' || exit 0; sleep 2; echo More. >&2; exit 2"
    claude.add_hook("Stop", hook)
    world.model.scripts["count"] = "[[gate count]] [[say Three.]]"
    spawn = json.dumps({"description": "count", "name": "counter", "prompt": "[[play count]]"})
    replies = "[[say Nearly.]] [[next]] [[say On it.]] [[next]] [[say It found three.]]"
    _, lead = started(world, claude, f"[[tool Agent {spawn}]] {replies}")
    turn, work = box.arm(lead, "--until", "turn_end"), box.start("wait", box.arm(lead))
    world.model.gate("go").set()
    assert only(box.json("wait", turn, "--timeout", "40"), "excerpt") == "On it."
    world.model.gate("count").set()
    assert only(work.result(PATIENCE), "kind", "excerpt") == ("done", "It found three.")
    assert only(box.json("wait", "on", lead, "--until", "idle"), "kind") == "idle"


@pytest.mark.parametrize("by_key", [True, False], ids=["left-arrow", "command"])
def test_a_wait_follows_a_turn_into_the_background(world, box, claude, by_key):
    script = "[[say Working.]] [[sh until test -e go; do sleep 0.1; done]] [[say Moved and done.]]"
    terminal, old = started(world, claude, script)
    work = box.start("wait", box.arm(old))
    world.model.gate("go").set()
    terminal.see("Working.")
    if by_key:
        terminal.press("Left")
        terminal.see("Backgrounding")
        terminal.press("Left")
    else:
        terminal.send("/background")
    until(lambda: len(claude.transcripts()) == 2, "the new session", PATIENCE)
    (world.cwd / "go").touch()
    fields = only(work.result(PATIENCE), "outcome", "excerpt", "predecessor_id")
    assert fields == ("completed", "Moved and done.", old)
