"""Claude Code's sessions outside the terminal that started them, and ways to manage them."""

import re
import subprocess

from rig import until

from ..plans import CLAUDE, TERMINAL, Slot, scenario
from .ends import cut_short

START, END = Slot.START, Slot.END


def _in_background(run, dispatch):
    """``dispatch`` takes the prompt, and starts a session on it."""

    def start():
        run.hold_first_reply("armed")
        dispatch(prompt)
        until(run.exchanges, "the first request")
        (run.session,) = until(run.sessions, "a transcript")

    prompt, run.prompt = run.prompt, None
    run.before_start.append(start)
    run.before_prompt.append(run.world.model.gate("armed").set)


@scenario(START, CLAUDE, TERMINAL, claims="session server")
def background_session(run):
    def dispatch(prompt):
        said = run.agent.spawn("--bg", *run.flags, "--", prompt).communicate(timeout=60)[0]
        until(run.exchanges, "the first request")
        run.terminal = run.agent.interactive("attach", re.search("[0-9a-f]{8}", said)[0])

    _in_background(run, dispatch)


@scenario(START, CLAUDE, TERMINAL, claims="session server", weight=0.3)
def agent_view(run):
    def dispatch(prompt):
        run.terminal = run.agent.interactive("agents")
        run.terminal.send(prompt)
        run.terminal.see("enter to open")
        run.terminal.press("Enter")

    _in_background(run, dispatch)


def _managed(name, subcommand):
    def apply(run, script):
        background_session(run)
        cut_short(run, script, lambda: run.call_agent(subcommand, run.session[:8]))

    claims = "START session server typing"
    scenario(END, CLAUDE, TERMINAL, name=name, claims=claims, weight=0.3)(apply)


_managed("stopped-session", "stop")
_managed("removed-session", "rm")
_managed("respawned-session", "respawn")


@scenario(Slot.STEP, CLAUDE, claims="session server START END", weight=0)
def purge(run, script):
    """The transcript is deleted during the turn."""

    def delete(_):
        until(run.sessions, "a transcript")
        run.call_agent("purge", "--yes", str(run.world.cwd))

    run.is_deleted = True
    script.command("echo first")
    script.meanwhile(delete)
    script.command("echo on")


@scenario(Slot.OPTION, CLAUDE, TERMINAL, claims="session server START", weight=0.3)
def own_tmux(run):
    """The session's process is a child of the tmux server, not of this one."""
    env = run.agent.env
    env["TMUX_TMPDIR"] = str(run.world.root)
    run.flags += ["--worktree=side", "--tmux=classic"]
    run.cleanup.callback(subprocess.run, ["tmux", "kill-server"], env=env, capture_output=True)
