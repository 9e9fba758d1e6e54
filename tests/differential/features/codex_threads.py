"""Codex's ways to open, copy, prompt and remove threads."""

import shutil
from pathlib import Path

from rig import Terminal, until

from ..plans import CODEX, CODEX_OTHER, TERMINAL, Slot, scenario
from .codex_steps import awaited_subagent
from .ends import cut_short
from .options import shared_server
from .starts import typed_first

START, STEP, END = Slot.START, Slot.STEP, Slot.END
RECORDINGS = Path(__file__).parents[2] / "recordings"
ALONE = "START END server session typing"


def _removed_by_command(verb):
    def apply(run, script):
        shared_server(run)
        run.is_deleted, run.is_closed_after = verb == "delete", True
        sure = ["--force"] if verb == "delete" else []
        cut_short(run, script, lambda: run.call_agent(verb, *sure, run.session))

    scenario(END, CODEX, TERMINAL, name=f"{verb}-command", claims=f"{ALONE} hooks", weight=0.3)(
        apply
    )


def _removed_in_terminal(verb):
    def apply(run):
        question = f"{verb.title()} this session?"
        typed_first(run, f"/{verb}", question)
        run.before_prompt.append(lambda: run.terminal.asked(question))
        run.before_prompt.append(lambda: run.terminal.press("Down", "Enter"))
        run.leaves_idle = run.ends_early = True
        run.is_deleted, run.prompt = verb == "delete", None

    scenario(START, CODEX, TERMINAL, name=f"slash-{verb}", claims=ALONE, weight=0)(apply)


for _verb in ("archive", "delete"):
    _removed_by_command(_verb)
    _removed_in_terminal(_verb)


@scenario(STEP, CODEX_OTHER, TERMINAL, claims="typing session server", weight=0.3)
def thread_tools(run, script):
    """The copy is the user's thread, and its work is none of this one's."""
    copy = "<seen threadId.{3,8}([0-9a-f-]{36})>"
    script.tool("mcp__codex_tui.fork_thread")
    script.tool("mcp__codex_tui.send_message_to_thread", threadId=copy, prompt="Do that.")
    script.command("sleep 1")
    script.tool("mcp__codex_tui.set_thread_archived", threadId=copy, archived=True)
    script.tool("mcp__codex_tui.create_worktree", allowAsync=True, ref="HEAD")
    run.on_question("Allow the codex_tui")
    run.has_past = True
    for sign in ("<codex_delegation>", '"archived":true', "Creation is running"):
        run.must_reach_model(sign)


@scenario(END, CODEX, TERMINAL, claims=ALONE, weight=0.3)
def stopped_in_overview(run, script):
    """It is stopped from the screen of `codex agents`, in another terminal."""

    def stop():
        overview = Terminal(run.world, [run.agent.binary, "agents"], run.agent.env)
        overview.see("Working")
        overview.press("x")
        run.terminal.see("interrupted")

    shared_server(run)
    cut_short(run, script, stop)


@scenario(START, CODEX, TERMINAL, claims="server session", weight=0.3)
def opened_from_overview(run):
    shared_server(run)
    typed_first(run, "/agents", "Command Center")
    run.before_prompt.append(lambda: run.terminal.press("Enter"))
    run.before_prompt.append(lambda: run.terminal.see("for shortcuts"))


@scenario(END, CODEX_OTHER, TERMINAL, claims=ALONE, weight=0.3)
def prompted_subagent(run, script):
    """A person gives more work to a subagent that has finished, and its parent then answers."""

    def prompt_it(_):
        run.terminal.send("/subagents")
        run.terminal.asked("Select an agent")
        run.terminal.press("Down", "Enter")
        run.terminal.send(more.prompt)
        until(lambda: any(each.name == more.name for each in run.exchanges()), "its request")
        run.terminal.press("M-Left")

    awaited_subagent(run, script, plain=True)
    more = run.script("sub", 1)
    more.pause(3)
    more.answer()
    script.meanwhile(prompt_it)
    script.answer()


@scenario(START, CODEX, TERMINAL, claims="server session", weight=0.5)
def slash_worktree(run):
    typed_first(run, "/worktree", question := "Continue current conversation")
    run.before_prompt += [lambda: run.terminal.asked(question), lambda: run.terminal.press("Enter")]
    run.before_prompt.append(lambda: run.terminal.see(".codex/worktrees"))


@scenario(START, CODEX, claims="session", weight=0.5)
def migrated(run):
    """An older version's rollout is rewritten, and then resumed."""

    def migrate():
        home = RECORDINGS / "codex/v0.120.0-plain-headless/home"
        shutil.copytree(home, run.world.home, dirs_exist_ok=True)
        (rollout,) = run.agent.transcripts()
        old = rollout.read_text().replace("/tmp/demo/app", str(run.world.cwd))
        rollout.write_text(old)
        run.call_agent("migrate-rollouts", "--apply")
        is_rewritten = rollout.read_text() != old
        run.proofs["the migration"] = lambda: is_rewritten
        (run.session,) = run.sessions()
        run.last_args += ["resume", run.session]
        run.works += 1

    run.before_start.append(migrate)
