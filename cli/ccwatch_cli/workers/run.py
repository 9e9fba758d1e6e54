"""``ccwatch run``."""

import os
import signal
import stat
from contextlib import suppress
from typing import Any

import click

from ccwatch_cli.options import flag
from ccwatch_cli.output import Exit, emit, leave_quietly, plain, say, say_warnings
from ccwatch_cli.waiting.wait import condition_options, waiting_options
from ccwatch_cli.waiting.waiter import WAITER_OPTIONS, Waiter
from ccwatch_cli.wiring import client
from watchd.api.progress import Progress
from watchd.api.workers import Run, RunResult
from watchd.client.calls import BaseClient

_NEW_BRANCH = "\0"  # No argument can be this.


class _RunCommand(click.Command):
    """Without the `--`, the command's own options and a branch could be taken for each other."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        given = args[args.index("--") + 1 :] if "--" in args else None
        if given is None and not (ctx.resilient_parsing or {*args} & {*ctx.help_option_names}):
            raise click.UsageError("Put -- before the command: ccwatch run -- codex exec TASK", ctx)
        rest = super().parse_args(ctx, args)
        if not ctx.resilient_parsing and list(ctx.params["command"]) != given:
            raise click.UsageError(f"Unexpected argument {ctx.params['command'][0]!r}.", ctx)
        return rest


@click.command(cls=_RunCommand)
@click.argument("command", metavar="-- COMMAND...", nargs=-1, required=True)
@click.option("--name", metavar="NAME", help="A name for its session, and for the watch.")
@click.option(
    "--worktree",
    metavar="[BRANCH]",
    is_flag=False,
    flag_value=_NEW_BRANCH,
    help="Work in a new git worktree; by default on a new branch.",
)
@flag("--terminal", "Start it in a new tab or tmux window.")
@flag("--no-wait", "Print the cursor once it has a session, and leave it running.")
@condition_options
@waiting_options
def run(worktree: str | None, no_wait: bool, **options: Any) -> int:
    """Start an agent as a worker, and wait until its work is done.

    COMMAND is run as it is given, with your rights. Its output goes to a log, and the result and
    the exit code are those of `ccwatch wait`. A timeout or Ctrl-C ends only the wait.
    """
    waiting = {name: options.pop(name) for name in WAITER_OPTIONS}
    waiter = Waiter(**waiting)
    if options.pop("signal") and not options["channels"]:
        options["until"] += ("signal",)  # The service refuses this, and says what is missing.
    request = Run(
        worktree=True if worktree == _NEW_BRANCH else False if worktree is None else worktree,
        wait=False,
        timeout=waiting["timeout"],
        reveal=waiting["reveal"],
        passes_stdin=_has_input(),
        **options,
    )
    with client() as calls:  # Closing it frees the service that started the worker.
        started = _start(calls, request)
    if no_wait and waiting["as_json"]:
        emit(started)
        return Exit.EVENT
    _describe(started)
    if no_wait:
        say(started["cursor"])
        return Exit.EVENT
    with client() as calls:
        return waiter.run(calls, lambda: started["cursor"])


def _has_input() -> bool:
    """A terminal or a socket brings no prompt, and an agent would wait for its end."""
    with suppress(OSError):
        mode = os.fstat(0).st_mode
        return stat.S_ISREG(mode) or stat.S_ISFIFO(mode)
    return False


def _start(calls: BaseClient, request: Run) -> RunResult:
    """A signal that comes once the worker runs leaves it running, as one during the wait does."""
    started: list[RunResult] = []

    def note(progress: Progress) -> None:
        if "started" in progress:
            started.append(progress["started"])

    def leave(number: int, _: object) -> None:
        if not started:
            raise KeyboardInterrupt
        emit(started[0] | {"status": "waiting"})
        leave_quietly(Exit.SIGNALLED + number)

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, leave)
    return calls.call(request, note)


def _describe(started: RunResult) -> None:
    say_warnings(started["warnings"])
    name = started.get("name") or f"pid:{started['pid']}"
    place = f" in {started['worktree']}, on {started['branch']}" if "worktree" in started else ""
    say(plain(f"Started {name}{place}. Its log: {started['log']}"), error=True)
