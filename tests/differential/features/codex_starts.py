"""Ways to give Codex its work."""

import json

from ..plans import CODEX, CODEX_OTHER, HEADLESS, TERMINAL, Slot, scenario
from .codex_steps import reach_goal
from .starts import await_empty_screen, typed_first

START, END = Slot.START, Slot.END
#: A review takes few flags, and is done by a subagent that can start no other.
REVIEW = "START exec format session typing sandbox permissions hooks"


def _review(name, subcommand, *target):
    def apply(run, script):
        run.git("checkout", "-b", "topic")
        run.commit("NOTES")
        run.write("README", "Another line.\n")
        run.subcommand = subcommand
        if target:
            run.last_args += target
            run.world.model.default_prompt, run.prompt = run.prompt, None
        place = {"absolute_file_path": "/README", "line_range": {"start": 1, "end": 1}}
        finding = {"title": "A slip", "body": "Mend it.", "confidence_score": 1, "priority": 1}
        result = {
            "findings": [finding | {"code_location": place}] * run.random.randint(0, 2),
            "overall_correctness": "patch is correct",
            "overall_explanation": "It is nearly right.",
            "overall_confidence_score": 1,
        }
        script.add("say", json.dumps(result))
        script.add("next")

    scenario(END, CODEX, HEADLESS, name=name, claims=REVIEW, weight=0.5)(apply)


_review("review", ["review"])
_review("review-uncommitted", ["exec", "review"], "--uncommitted")
_review("review-base", ["exec", "review"], "--base", "main")
_review("review-commit", ["exec", "review"], "--commit", "HEAD", "--title", "Notes")


@scenario(START, CODEX, TERMINAL, claims=f"{REVIEW} lasting", weight=2)
def slash_review(run):
    run.has_past = run.random.random() < 0.5
    run.prompt = f"/review {run.prompt}"


@scenario(START, CODEX, HEADLESS)
def piped_prompt(run):
    run.input, run.prompt = run.prompt, "-"


@scenario(START, CODEX, TERMINAL, claims="server")
def new(run):
    _in_this_worktree(run, "/new")
    run.before_prompt.append(lambda: await_empty_screen(run))


@scenario(START, CODEX, TERMINAL, claims="server")
def fork_in_place(run):
    _in_this_worktree(run, "/fork")
    run.before_prompt.append(lambda: run.terminal.see("Fork created"))


def _in_this_worktree(run, line):
    question = "Use current Git worktree"
    typed_first(run, line, question)
    run.before_prompt += [lambda: run.terminal.asked(question), lambda: run.terminal.press("Enter")]


@scenario(START, CODEX, TERMINAL)
def shell_escape(run):
    typed_first(run, "!echo typed-$((40+2))", "typed-42")


@scenario(START, CODEX, TERMINAL, claims="server session")
def slash_init(run):
    run.world.model.default_prompt, run.prompt = run.prompt, "/init"


@scenario(START, CODEX, TERMINAL)
def own_skill(run):
    text = "---\nname: tidy\ndescription: A task.\n---\nTidy the marmot."
    run.write("~/.codex/skills/tidy/SKILL.md", text)
    run.prompt = f"Use $tidy now. {run.prompt}"
    run.must_reach_model("Tidy the marmot.")


@scenario(END, CODEX, TERMINAL, claims="START goal server session typing script")
def slash_goal(run, script):
    run.world.model.default_prompt, run.prompt = run.prompt, "/goal The tests pass."
    reach_goal(run, script)


@scenario(START, CODEX_OTHER, TERMINAL, claims="typing")
def plan_question(run):
    run.prompt = f"/plan {run.prompt}"
    run.main.add("ask", "Keep the old API?")
    run.on_question("Answer Yes.")


@scenario(START, CODEX, TERMINAL, weight=0.5)
def preset(run):
    run.agent.settings["tui"]["presets"] = {"1": {"input": run.prompt, "label": "Saved task"}}
    typed_first(run, "/presets", "Saved task")
    run.before_prompt.append(lambda: run.terminal.press("1"))
    run.prompt = None
