"""Ways to give Claude Code its work."""

import json

from ..plans import CLAUDE, HEADLESS, TERMINAL, Slot, scenario
from .claude_steps import write_skill
from .starts import typed_first

START = Slot.START
#: Commands that expand to a prompt, which ends with their arguments.
BUILT_IN_PROMPTS = """batch claude-api code-review dataviz debug deep-research doctor
    fewer-permission-prompts init insights loop plugin-authoring run run-skill-generator
    security-review simplify statusline team-onboarding update-config verify
    workflow-authoring""".split()


def _built_in_prompt(name):
    def apply(run):
        run.git("update-ref", "refs/remotes/origin/HEAD", "HEAD")
        run.prompt = f"/{name} {run.prompt}"
        run.world.model.default_prompt = run.main.prompt

    mode = TERMINAL if name == "statusline" else HEADLESS
    scenario(START, CLAUDE, mode, name=f"slash-{name}", claims="skills", weight=0.05)(apply)


for _name in BUILT_IN_PROMPTS:
    _built_in_prompt(_name)


@scenario(START, CLAUDE, claims="skills")
def own_skill(run):
    run.prompt = f"/{write_skill(run, run.main)} now"


@scenario(START, CLAUDE, HEADLESS, claims="skills format")
def own_forking_skill(run):
    run.prompt = f"/{write_skill(run, run.main, 'context: fork')} now"


@scenario(START, CLAUDE, HEADLESS, claims="output", weight=2)
def streamed_input(run):
    """As the Agent SDK does it."""
    message = {"type": "user", "message": {"role": "user", "content": run.prompt}}
    run.input, run.prompt = json.dumps(message) + "\n", None
    run.flags += ["--input-format", "stream-json", "--output-format", "stream-json"]
    run.flags += ["--verbose", "--replay-user-messages"]


@scenario(START, CLAUDE, claims="skills hooks")
def goal(run):
    """A model judges at each turn's end whether the goal is met, and says no once."""
    verdicts = [{"ok": False, "reason": "Not yet."}, {"ok": True, "reason": "It is met."}]
    run.world.model.verdicts["ok"] = verdicts
    run.world.model.default_prompt, run.prompt = run.prompt, "/goal The tests pass."
    run.must_reach_model("Not yet.")


@scenario(START, CLAUDE, TERMINAL)
def shell_escape(run):
    run.before_prompt.append(lambda: run.terminal.press("!"))
    run.prompt = f"echo '{run.prompt}'"


@scenario(START, CLAUDE, TERMINAL, claims="permissions typing END", weight=0)
def plan_command(run):
    run.prompt = f"/plan {run.prompt}"


@scenario(START, CLAUDE, TERMINAL)
def branch(run):
    typed_first(run, "/branch", "ranched")


@scenario(START, CLAUDE, TERMINAL, claims="session")
def fork_aside(run):
    """The copy is another session, whose work is none of this one's."""
    run.world.model.scripts["aside"] = "[[say An aside.]]"
    typed_first(run, "/fork Do that. [[play aside]]", "session running")
    run.must_reach_model("play aside")
    run.questions += 1  # It has a dialog open for as long as the copy takes to start.


@scenario(
    START, CLAUDE, TERMINAL, claims="typing END script skills permissions team session", weight=0.3
)
def subtask(run):
    """A copy of the session plays the script, and its result has the session play it too."""
    run.main.pause(1)
    run.has_past, run.prompt = True, f"/subtask {run.prompt}"


@scenario(START, CLAUDE, TERMINAL, weight=0.3)
def auto_mode_setup(run):
    """It asks the model for settings in the background, and the scripted one has none."""
    typed_first(run, "/auto-mode-setup", "Teach auto mode")
    run.questions += 1
    run.before_prompt.append(lambda: run.terminal.press("Down", "Down", "Enter"))
    run.before_prompt.append(lambda: run.terminal.see("setup scan failed"))
