"""A few composed runs, and the proof that the comparison can fail."""

import pytest
from harness.box import until

from .plans import Plan
from .trial import judge

pytestmark = pytest.mark.usefixtures("agents")

#: Plans are written out, since a new scenario changes what a seed composes.
PLANS = [
    "claude:headless:denial,custom-agent,dropped-stream:110",
    "claude:headless:loaded-by-flags,stopped-subagent,own-skill,denial:72",
    "claude:headless:workflow,dropped-stream,new-file,interrupt,subagent:112",
    "claude:terminal:queued-prompt,new-file,fork,named:38",
    "codex-other:headless:subagent,json-events,edit:103",
    "codex:headless:read-only,stopped-subagent,structured-output:1",
    "codex:headless:review-base,overrides,background-command,early-message,command,follow-up:31",
    "codex:terminal:command,background-command,edit,open-question,awaited-subagent:67",
    "copilot:headless:new-file,failing-write,mcp-call:1",
    "opencode1:headless:new-file,failing-write,mcp-call:1",
    "opencode2:headless:new-file,failing-write:1",
    "pi:terminal:new-file,approval,queued-prompt:1",
    "gemini:headless:new-file,failing-write,mcp-call,api-error:1",
]
IGNORES_SUBAGENTS = """
from watchd.watch.work import rules as work
work.RULES = [
    work.Rule(name, when, work.Verdict.DONE if name == "agents" else verdict)
    for name, when, verdict in work.RULES
]
"""


@pytest.mark.parametrize("plan", PLANS)
def test_done_agrees_with_the_agent(plan, tmp_path):
    verdict = judge(Plan.parse(plan), keep=tmp_path / "run")
    assert verdict.faults + verdict.differences == [], f"The run is kept in {tmp_path}"


def test_a_planted_early_done_is_found_and_its_run_is_kept(tmp_path):
    def plant(run, box):
        world = run.world
        run.write("~/sitecustomize.py", IGNORES_SUBAGENTS)
        box.start("daemon", "run", env={"PYTHONPATH": str(world.home)})
        until(lambda: box.daemon_status().get("pid"), "the altered daemon")
        # However slow the machine is, the subagent goes on only once the wait has returned.
        (name,) = (name for name, script in run.scripts.items() if script.depth)
        world.model.scripts[name] = f"[[gate over]] [[wait 2]] {world.model.scripts[name]}"
        release = world.model.gate("over").set
        run.triggers.append((lambda: box.daemon_status().get("waits") == 0, lambda _: release()))

    plan = Plan.parse("codex:terminal:subagent:0")
    verdict = judge(plan, keep=tmp_path, plant=plant)
    assert verdict.faults == []
    assert verdict.differences[0].startswith("early: ")
    assert {"run.txt", "agent.json", "ccwatch.json"} <= {path.name for path in tmp_path.iterdir()}
    assert len(list(tmp_path.glob("home/.codex/sessions/**/rollout-*"))) == 2
