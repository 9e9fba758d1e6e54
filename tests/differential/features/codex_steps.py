"""Steps with Codex's own tools."""

from ..plans import CODEX, CODEX_DEFAULT, CODEX_OTHER, TERMINAL, Slot, scenario
from .steps import subagent

STEP, END = Slot.STEP, Slot.END
AGENT_ID = "<seen agent_id...([0-9a-f-]{36})>"


@scenario(STEP, CODEX, weight=2, nests=True)
def awaited_subagent(run, script, *, plain=False):
    name = subagent(run, script, plain=plain)
    if run.plan.setup in CODEX_DEFAULT:
        script.tool("collaboration.wait_agent", timeout_ms=10000)
    else:
        script.tool("multi_agent_v1.wait_agent", targets=[AGENT_ID], timeout_ms=10000)
    return name


@scenario(STEP, CODEX, weight=2)
def follow_up(run, script):
    start = run.random.choice([awaited_subagent, subagent])
    name, task = start(run, script, plain=True), run.task_for_subagent(script)
    if run.plan.setup in CODEX_DEFAULT:
        script.tool("collaboration.followup_task", target=name, message=task.prompt)
    else:
        script.tool("multi_agent_v1.send_input", target=AGENT_ID, message=task.prompt)


@scenario(STEP, CODEX_DEFAULT)
def note_to_subagent(run, script):
    """Unlike a follow-up, it starts no turn."""
    name = awaited_subagent(run, script, plain=True)
    script.tool("collaboration.send_message", target=name, message="For your information.")


@scenario(STEP, CODEX)
def stopped_subagent(run, script):
    name = subagent(run, script, plain=True)
    if run.plan.setup in CODEX_DEFAULT:
        script.tool("collaboration.interrupt_agent", target=name)
    else:
        script.tool("multi_agent_v1.close_agent", target=AGENT_ID)
    run.ends_early = run.abandons_replies = True


@scenario(STEP, CODEX_OTHER)
def reopened_subagent(run, script):
    awaited_subagent(run, script, plain=True)
    script.tool("multi_agent_v1.close_agent", target=AGENT_ID)
    script.tool("multi_agent_v1.resume_agent", id=AGENT_ID)
    if run.random.random() < 0.5:
        task = run.task_for_subagent(script)
        script.tool("multi_agent_v1.send_input", target=AGENT_ID, message=task.prompt)


@scenario(STEP, CODEX)
def polled_command(run, script):
    script.command(f"sleep 0.5; {run.slow_command()}", background=True)
    session = "<seen session.(?:ID |id..)([0-9]+)>"
    arguments = f'{{"session_id": {session}, "chars": "", "yield_time_ms": 10000}}'
    if run.plan.setup in CODEX_DEFAULT:
        script.add("js", f"text(await tools.write_stdin({arguments}))")
    else:
        script.add("tool", f"write_stdin {arguments}")


@scenario(STEP, CODEX_DEFAULT)
def yielded_code(run, script):
    line = f"sleep 0.5; {run.slow_command()}"
    call = f'text(await tools.exec_command({{cmd: "{line}", yield_time_ms: 10000}}))'
    script.add("js", f'// @exec: {{"yield_time_ms": 100}}<nl>{call}')
    script.tool("wait", cell_id="<seen cell ID ([0-9a-z]+)>", yield_time_ms=10000)


@scenario(STEP, CODEX_DEFAULT)
def sleep(run, script):
    script.tool("clock.sleep", duration_ms=1000)


@scenario(STEP, CODEX_DEFAULT)
def early_message(run, script):
    script.tool("send_message_to_user_async", message="Halfway there.")


@scenario(STEP, CODEX_DEFAULT, claims="typing")
def open_question(run, script):
    """The turn goes on without the answer."""
    script.tool("request_user_input_async", questions=[{"title": "Keep the old API?"}])


@scenario(STEP, CODEX_OTHER, weight=0.5)
def web_search(run, script):
    script.add("search", "quetzal")
    script.command("echo found")


@scenario(STEP, CODEX, claims="permissions sandbox exec")
def automatic_review(run, script, outcomes=("allow", "deny")):
    run.flags.append("--approve-for-me")
    verdict = {"outcome": run.random.choice(outcomes), "rationale": "As scripted."}
    verdicts = run.world.model.verdicts["outcome"] = [verdict, verdict]
    why = {"sandbox_permissions": "require_escalated", "justification": "May I?"}
    script.nested_tool("exec_command", cmd="echo outside", **why)
    if not run.headless:  # A thread that `/new` starts has lost the flag, and asks the user.
        run.on_question("Would you like to run", is_due=False)
    run.has_failing_calls = True
    run.proofs["the reviewer"] = lambda: len(verdicts) == 1


@scenario(STEP, CODEX, TERMINAL, claims="permissions sandbox typing", weight=0.5)
def approved_denial(run, script):
    def approve(_):
        run.terminal.send("/approve")
        run.terminal.see("Select a denied action")
        run.terminal.press("Enter")
        run.terminal.see("Approval recorded")

    run.agent.settings["approvals_reviewer"] = "auto_review"  # Unlike the flag, it outlasts `/new`.
    automatic_review(run, script, outcomes=["deny"])
    script.meanwhile(approve)
    script.command("echo on")


@scenario(END, CODEX, claims="goal", weight=2)
def goal_tools(run, script):
    """While a goal is open, Codex starts turn after turn by itself."""
    script.nested_tool("goals.create_goal", objective="The tests pass.")
    reach_goal(run, script)


def reach_goal(run, script):
    script.answer()
    script.pause(1)
    script.nested_tool("goals.update_goal", status="complete")
    script.answer()
    run.ends_early |= run.headless


@scenario(STEP, CODEX_OTHER, TERMINAL, claims="typing session server", weight=0.5)
def other_thread(run, script):
    """That thread is the user's, and its work is none of this one's."""
    run.world.model.scripts["aside"] = "[[say An aside.]]"
    script.tool("mcp__codex_tui.create_thread", prompt="Do that. [[play aside]]")
    run.on_question("Allow the codex_tui")
    run.has_past = True
    run.proofs["the thread"] = lambda: len(run.sessions()) > 1


@scenario(STEP, CODEX, TERMINAL, claims="typing")
def side_question(run, script):
    def ask(_):
        run.world.model.scripts["aside"] = "[[say An aside.]]"
        run.terminal.send("/side What now? [[play aside]]")
        run.terminal.see("An aside.")
        run.terminal.press("C-c")

    script.meanwhile(ask)
    script.command("echo on")


@scenario(END, CODEX, TERMINAL, claims="typing")
def stopped_command(run, script):
    script.command("sleep 600", background=True)
    script.answer()

    def is_answered():
        # The screen may still say so of an earlier task.
        *earlier, last = run.exchanges(own=True)
        has_begun = any("sleep 600" in step.arg for each in earlier for step in each.reply)
        return has_begun and last.finished and "Worked" in run.terminal.screen()

    run.triggers.append((is_answered, lambda _: run.terminal.send("/stop")))
