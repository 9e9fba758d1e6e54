"""The processes in which Codex can run a thread, or its commands."""

import re

from rig import until

from ..plans import CODEX, HEADLESS, TERMINAL, Slot, scenario
from .codex_starts import REVIEW
from .ends import cut_short
from .options import shared_server

OPTION, END = Slot.OPTION, Slot.END
#: The flag that trusts hooks takes Codex off its background server.
ON_THE_SERVER = "START server session typing hooks"


def _serve(run, *args):
    """Start one of Codex's servers on loopback, and return its address."""
    server = run.agent.spawn(*args, "--listen", "ws://127.0.0.1:0")
    addresses = (re.search(r"ws://127\.0\.0\.1:\d+", line) for line in server.stdout)
    return next(filter(None, addresses))[0]


@scenario(OPTION, CODEX, TERMINAL, claims="server session START hooks permissions", weight=0.5)
def remote_server(run):
    def start():
        token = run.write("~/token", run.agent.env["SERVER_TOKEN"])
        address = _serve(
            run, "app-server", "--ws-auth=capability-token", f"--ws-token-file={token}"
        )
        run.flags += ["--remote", address, "--remote-auth-token-env", "SERVER_TOKEN"]

    run.agent.env["SERVER_TOKEN"] = "dummy-token-for-the-server"
    run.has_past = True
    run.before_start.append(start)


@scenario(OPTION, CODEX, claims="server session mcp", weight=0.5)
def exec_server(run):
    def start():
        run.agent.env["CODEX_EXEC_SERVER_URL"] = _serve(run, "exec-server")

    run.before_start.append(start)
    run.main.command("echo parent-$(test -z $CODEX_EXEC_SERVER_URL && echo is-the-server)")
    run.must_reach_model("parent-is-the-server")


@scenario(END, CODEX, HEADLESS, claims=REVIEW, weight=0.3)
def debug_client(run, script):
    """It starts an app server, sends one prompt, and prints the messages that come back."""
    run.subcommand = ["debug", "app-server", "send-message-v2"]
    run.is_closed_after = True
    script.answer()


@scenario(END, CODEX, TERMINAL, claims=ON_THE_SERVER, weight=0.3)
def restarted_server(run, script):
    """The old server lets the turn finish."""
    shared_server(run)
    script.meanwhile(lambda _: _restart(run))
    script.command("sleep 1")
    script.answer()


@scenario(END, CODEX, TERMINAL, claims=ON_THE_SERVER, weight=0.3)
def recovered_turn(run, script):
    """The old server is killed after its time of grace, and the new one takes the work up."""

    def restart():
        _restart(run)
        until(lambda: run.exchanges(own=True)[-1] is not run.cut, "the turn that goes on")

    run.write("~/.codex/app-server-daemon/settings.json", '{"shutdownGraceSeconds": 1}')
    shared_server(run)
    cut_short(run, script, restart)


def _restart(run):
    def server():
        return "".join(
            p.read_text() for p in run.world.home.glob(".codex/app-server-daemon/daemon.pid")
        )

    old = server()
    run.terminal.send("/daemon")
    run.terminal.asked("Restart background server")
    run.terminal.press("Down", "Down", "Enter")
    run.terminal.asked("Restart background server?")
    run.terminal.press("Down", "Enter")
    run.awaited.append(lambda: server() not in ("", old))
