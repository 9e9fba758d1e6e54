"""Steps with Claude Code's own tools."""

import json
import time

from rig import until

from ..plans import CLAUDE, HEADLESS, TERMINAL, Slot, scenario
from ..playing import QUIET_SECONDS, runs_slow_command
from .steps import subagent

STEP, END = Slot.STEP, Slot.END
AGENT_ID = "<seen agentId: ([0-9a-z]+)>"


@scenario(STEP, CLAUDE, HEADLESS, nests=True)
def foreground_subagent(run, script):
    task = run.task_for_subagent(script)
    script.tool("Agent", description="Side task", prompt=task.prompt, run_in_background=False)


@scenario(STEP, CLAUDE, weight=2)
def follow_up(run, script):
    subagent(run, script, plain=True)
    if run.random.random() < 0.5:
        script.command("sleep 2.5")  # By then it has finished, and has to be resumed.
    task = run.task_for_subagent(script)
    script.deferred_tool("SendMessage", to=AGENT_ID, summary="More", message=task.prompt)


@scenario(STEP, CLAUDE)
def stopped_subagent(run, script):
    subagent(run, script, plain=True)
    script.deferred_tool("TaskStop", task_id=AGENT_ID)
    run.ends_early = run.abandons_replies = True


@scenario(STEP, CLAUDE, claims="tools")
def stopped_command(run, script):
    script.command("sleep 600", background=True)
    script.deferred_tool("TaskStop", task_id="<seen background with ID: ([0-9a-z]+)>")


@scenario(STEP, CLAUDE)
def timed_out_command(run, script):
    """A command that passes its time limit goes on in the background."""
    script.tool("Bash", command=f"true; sleep 1; {run.slow_command()}", timeout=1000)
    run.has_failing_calls = True


@scenario(STEP, CLAUDE)
def monitor(run, script):
    line = f"sleep 0.5; echo one; {run.slow_command()}; echo two"
    script.deferred_tool("Monitor", description="Lines", timeout_ms=60000, command=line)


@scenario(STEP, CLAUDE, weight=2)
def workflow(run, script):
    first, second = (json.dumps(run.task_for_subagent(script).prompt) for _ in range(2))
    meta = "export const meta = {name: 'pair', description: 'Two tasks'}"
    script.tool("Workflow", script=f"{meta}; await agent({first}); return await agent({second})")


@scenario(STEP, CLAUDE, TERMINAL, claims="team", weight=3)
def team(run, script):
    run.agent.env["CLAUDE_CODE_EXPERIMENTAL_AGENT_TEAMS"] = "1"
    task = run.task_for_subagent(script, plain=True)
    script.tool("Agent", description="Side task", prompt=task.prompt, name="mate")
    if run.random.random() < 0.5:
        script.command("sleep 2.5")
        more = run.task_for_subagent(script, plain=True)
        script.deferred_tool("SendMessage", to="mate", summary="More", message=more.prompt)


@scenario(STEP, CLAUDE, claims="skills")
def skill(run, script):
    rest = run.script("rest")
    script.tool("Skill", skill=write_skill(run, rest))
    run.main = rest


@scenario(STEP, CLAUDE, claims="skills")
def forking_skill(run, script):
    script.tool("Skill", skill=write_skill(run, run.task_for_subagent(script), "context: fork"))


def write_skill(run, script, *settings):
    name = run.unique("skill")
    lines = ["---", f"name: {name}", "description: A task.", *settings, "---", script.prompt]
    run.write(f"~/.claude/skills/{name}/SKILL.md", "\n".join(lines))
    return name


@scenario(STEP, CLAUDE)
def notebook_edit(run, script):
    cell = {"id": "a", "cell_type": "markdown", "metadata": {}, "source": "Old."}
    notebook = {"cells": [cell], "metadata": {}, "nbformat": 4, "nbformat_minor": 5}
    path = str(run.write(run.editable(".ipynb").name, json.dumps(notebook)))
    script.tool("Read", file_path=path)
    script.deferred_tool("NotebookEdit", notebook_path=path, cell_id="a", new_source="Changed.")


@scenario(STEP, CLAUDE, claims="session")
def worktree_visit(run, script):
    script.deferred_tool("EnterWorktree", name="visit")
    if run.random.random() < 0.5:
        script.deferred_tool("ExitWorktree", action="keep")


@scenario(STEP, CLAUDE, weight=0.5)
def findings(run, script):
    script.tool("ReportFindings", findings=[])


@scenario(STEP, CLAUDE, weight=0.5)
def web_search(run, script):
    script.deferred_tool("WebSearch", query="quetzal")


@scenario(STEP, CLAUDE, TERMINAL, claims="typing")
def question(run, script):
    script.add("ask", "Keep the old API?")
    run.on_question("Answer Yes.")


@scenario(STEP, CLAUDE, TERMINAL, claims="typing permissions", weight=0.5)
def plan_mode(run, script):
    script.deferred_tool("EnterPlanMode")
    script.deferred_tool("ExitPlanMode")
    run.on_question("plan mode?")


@scenario(STEP, CLAUDE, TERMINAL, claims="typing")
def side_question(run, script):
    def ask(_):
        run.world.model.scripts["aside"] = "[[say An aside.]]"
        run.terminal.send("/btw What now? [[play aside]]")
        run.terminal.see("An aside.")
        run.terminal.press("Escape")

    script.meanwhile(ask)
    script.command("echo on")


@scenario(STEP, CLAUDE, TERMINAL, claims="typing server END", weight=0.5)
def to_background(run, script):
    """The turn goes on under another id, with no terminal."""
    script.command("echo first")
    script.meanwhile(lambda _: run.terminal.send("/background"))
    script.command("sleep 1")
    run.shows_answer = False
    run.awaited.append(lambda: run.exchanges(own=True)[-1].reply[-1].verb in ("next", "drop"))
    run.proofs["a second session"] = lambda: len(run.sessions()) > 1


@scenario(STEP, CLAUDE)
def cancelled_timers(run, script):
    script.deferred_tool("CronCreate", cron="0 0 1 1 *", prompt="Look again.")
    script.deferred_tool("CronDelete", id="<seen job ([0-9a-f]{8})>")
    script.tool("ScheduleWakeup", delaySeconds=600, reason="Later", prompt="Look.", noop=False)
    script.tool("ScheduleWakeup", stop=True)


@scenario(END, CLAUDE, weight=0, claims="typing")
def wakeup(run, script):
    """No timer is shorter than a minute."""
    prompt = _timer_prompt(run)
    script.tool("ScheduleWakeup", delaySeconds=60, reason="Later", prompt=prompt, noop=False)
    script.answer()


@scenario(END, CLAUDE, weight=0, claims="typing")
def cron(run, script):
    due = time.gmtime(time.time() + 120)
    when = f"{due.tm_min} {due.tm_hour} * * *"
    script.deferred_tool("CronCreate", cron=when, prompt=_timer_prompt(run), recurring=False)
    script.answer()


def _timer_prompt(run):
    more = run.next_prompt()
    if run.headless:
        run.ends_early = True
    else:
        run.lasting_job = "timer"
        run.awaited.append(lambda: any(each.name == more.name for each in run.exchanges()))
    return more.prompt


@scenario(END, CLAUDE, TERMINAL, claims="typing", weight=0.3)
def stopped_in_tasks(run, script):
    script.command("sleep 600", background=True)
    _stop_in_menu(run, script, "/tasks")


@scenario(END, CLAUDE, TERMINAL, claims="typing", weight=0.3)
def stopped_in_workflows(run, script):
    task = run.script("sub", 1)
    task.command("sleep 600")
    meta = "export const meta = {name: 'slow', description: 'A long task'}"
    script.tool("Workflow", script=f"{meta}; return await agent({json.dumps(task.prompt)})")
    _stop_in_menu(run, script, "/workflows")


def _stop_in_menu(run, script, menu):
    def is_last_job():
        """The key stops the job that the menu points at, which could be another step's."""
        ends = [each.finished or time.time() for each in run.exchanges()]
        return time.time() - max(ends) > QUIET_SECONDS and not runs_slow_command(run)

    def stop(_):
        run.terminal.send(menu)
        run.terminal.see("x to stop")
        run.cut_at = time.time()
        run.terminal.press("x")
        until(lambda: "x to stop" not in run.terminal.screen(), "the stop")
        if "esc to close" in run.terminal.screen():
            run.terminal.press("Escape")

    run.questions += 1  # The menu is a dialog.
    run.after_answer(script, lambda _: run.triggers.append((is_last_job, stop)))
    run.proofs["the stop"] = lambda: run.cut_at
