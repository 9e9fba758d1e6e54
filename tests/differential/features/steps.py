"""Steps that several agents take."""

import sys
from pathlib import Path

import rig

from ..plans import CODEX_DEFAULT, EVERY, HEADLESS, OTHERS, TERMINAL, Slot, scenario

STEP = Slot.STEP
#: The tool that makes a file, and its arguments for the path and the text.
WRITING_TOOLS = {
    "copilot": ("create", "path", "file_text"),
    "opencode1": ("write", "filePath", "content"),
    "opencode2": ("write", "path", "content"),
    "pi": ("write", "path", "content"),
    "gemini": ("write_file", "file_path", "content"),
}


@scenario(STEP, EVERY, nests=True)
def command(run, script):
    script.add("think", "Private reasoning.")
    script.say()
    script.command(run.random.choice(["echo built", "sleep 1"]))


@scenario(STEP, EVERY, nests=True)
def failing_command(run, script):
    run.has_failing_calls = True
    script.command("exit 3")


@scenario(STEP, weight=3, nests=True)
def background_command(run, script):
    script.command(run.slow_command(), background=True)


@scenario(STEP, mode=TERMINAL, claims="lasting END", weight=0)
def dev_server(run, script):
    run.lasting_job = "command"
    script.command("sleep 600", background=True)


@scenario(STEP, EVERY, weight=2, nests=True)
def new_file(run, script):
    path = run.editable()
    if run.claude:
        script.tool("Write", file_path=str(path), content="Changed.\n")
    elif run.is_other:
        _write(run, script, path)
    else:
        _patch(run, script, f"*** Add File: {path.name}", "+Changed.")
    run.proofs["the new file"] = path.exists


@scenario(STEP, OTHERS)
def failing_write(run, script):
    run.has_failing_calls = True
    _write(run, script, run.world.cwd / "README" / run.editable().name)


def _write(run, script, path):
    tool, path_key, text_key = WRITING_TOOLS[run.plan.agent]
    # Only Copilot insists on an absolute path.
    given = path if run.plan.agent == "copilot" else path.relative_to(run.world.cwd)
    script.tool(tool, **{path_key: str(given), text_key: "Changed.\n"})
    if not run.headless:
        run.on_question(run.agent.permission_text, is_due=False)


@scenario(STEP, nests=True)
def edit(run, script, old="Old."):
    path = run.write(run.editable().name, "Old.\n")
    if run.claude:
        script.tool("Read", file_path=str(path))
        script.tool("Edit", file_path=str(path), old_string=old, new_string="Changed.")
    else:
        _patch(run, script, f"*** Update File: {path.name}", "@@", f"-{old}", "+Changed.")
    run.proofs["the edit"] = lambda: ("Changed" in path.read_text()) == (old == "Old.")


@scenario(STEP)
def failing_edit(run, script):
    run.has_failing_calls = True
    edit(run, script, old="Absent.")


def _patch(run, script, *lines):
    patch = "\n".join(["*** Begin Patch", *lines, "*** End Patch"])
    if run.plan.setup in CODEX_DEFAULT:
        script.add("js", f"text(await tools.apply_patch({patch!r}))")
    else:
        script.command(f"apply_patch <<'END'\n{patch}\nEND")


@scenario(STEP, EVERY, claims="mcp")
def mcp_call(run, script):
    program = Path(rig.__file__).with_name("probe_mcp.py")
    log = run.world.root / "mcp.log"
    run.agent.add_mcp_server("probe", [sys.executable, str(program), str(log)])
    if run.claude:
        script.deferred_tool("mcp__probe__echo", text="pong", seconds=0.5)
    elif run.is_other:
        script.add("mcp", 'probe.echo {"text": "pong", "seconds": 0.5}')
    else:
        script.nested_tool("mcp__probe.echo", text="pong", seconds=0.5)
    run.proofs["the call"] = lambda: "pong" in log.read_text()


@scenario(STEP, weight=4, nests=True)
def subagent(run, script, *, plain=False):
    """It works in the background. Return its name, where it has one."""
    task, name = run.task_for_subagent(script, plain=plain), run.unique("helper")
    if run.plan.setup in CODEX_DEFAULT:
        script.tool("collaboration.spawn_agent", task_name=name, message=task.prompt)
    else:
        script.add("agent", task.prompt)
    # `codex exec` ends with its own turn.
    run.ends_early |= run.headless and not run.claude
    return name


@scenario(STEP, claims="script")
def compaction(run, script):
    """The context fills up. The summary names the script that goes on."""
    rest = run.script("rest")
    # Claude Code may keep the last reply out of what is summed up, and put it after the summary.
    script.add("say", f"Summary: {rest.prompt}")
    script.add("tokens", 990000)
    script.command("echo big")
    script.add("say", f"Summary: {rest.prompt}")
    script.add("next")
    rest.command("echo on")
    run.main, run.ends_early = rest, True
    run.proofs["the compaction"] = lambda: run.exchanges()[-1].name == rest.name


@scenario(STEP, claims="script")
def dropped_stream(run, script):
    script.say()
    script.add("drop")
    run.ends_early |= run.claude and not run.headless


@scenario(STEP, mode=TERMINAL, claims="typing")
def steering(run, script):
    """A prompt that is typed during a call joins the turn."""
    rest = run.script("rest")
    script.meanwhile(lambda _: run.terminal.send(rest.prompt))
    script.command("sleep 0.5")
    run.main = rest


@scenario(STEP, EVERY, TERMINAL, claims="permissions typing")
def approval(run, script):
    _ask_permission(run, script)
    folder = run.world.cwd if run.is_other else run.marks
    if not run.claude:
        run.on_question(run.agent.permission_text)
    run.proofs["the approval"] = lambda: run.questions and (folder / "allowed").exists()


@scenario(STEP, mode=HEADLESS, claims="permissions", weight=2)
def denial(run, script):
    run.has_failing_calls = True
    _ask_permission(run, script)
    run.proofs["the denial"] = lambda: not (run.marks / "allowed").exists()


def _ask_permission(run, script):
    line = f"touch {run.marks}/allowed"
    if run.claude:
        run.agent.settings["permissions"]["ask"] = [f"Bash({line})"]
        script.command(line)
    elif run.is_other:  # A path outside the project would be a second question.
        script.command("touch allowed")
    else:
        why = {"sandbox_permissions": "require_escalated", "justification": "May I?"}
        script.nested_tool("exec_command", cmd=line, **why)
