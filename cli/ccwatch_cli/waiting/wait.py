"""``ccwatch wait``: its options, and the commands that arm and wait."""

from collections.abc import Callable
from typing import Any

import click

from ccwatch_cli.help import Group
from ccwatch_cli.options import flag, json_option, reveal_option, together
from ccwatch_cli.output import exit_if_json, say, say_warnings
from ccwatch_cli.waiting.shortcuts import resume_wait
from ccwatch_cli.waiting.waiter import WAITER_OPTIONS, Waiter
from ccwatch_cli.wiring import call, client
from watchd.api.waits import Arm

_fail_fast_option: Callable[[Any], Any] = flag(
    "--fail-fast", "With --all, return at the first outcome other than completed."
)
condition_options: Callable[[Any], Any] = together(
    click.option(
        "--until",
        metavar="COND,...",
        multiple=True,
        help="By default done: the work is over, or needs attention. Or any of turn_end, "
        "message, phrase, signal, idle, blocked, stalled, exit.",
    ),
    click.option("--phrase", metavar="TEXT", help="Wait for a message that contains this."),
    click.option("--stalled", metavar="TIME", help="Wait for this long a silence during work."),
    flag("--signal", "Wait for a signal; implied by a channel."),
    click.option(
        "--channel", "channels", metavar="NAME", multiple=True, help="Watch this channel."
    ),
    flag("--all", "Return when every target has matched."),
    flag("--ignore-background", "For done: commands and timers left running hold nothing up."),
    _fail_fast_option,
)
_arming_options: Callable[[Any], Any] = together(
    click.argument("sessions", metavar="[SESSION]...", nargs=-1),
    condition_options,
    flag("--mint-phrase", "Make up a phrase to wait for."),
    flag("--mint-channel", "Make up a channel to watch."),
    click.option(
        "--since",
        type=click.Choice(["now", "next", "prompt", "start"]),
        default="now",
        help="Begin now; now, ignoring present states; at the latest work, even if it is over; "
        "or at the start.",
    ),
    flag("--expect", "Accept a session that has yet to start: a full id, pid:N or cwd:PATH."),
    click.option("--name", metavar="LABEL", help="A label for `wait LABEL`, `list` and `close`."),
)
waiting_options: Callable[[Any], Any] = together(
    click.option("--timeout", metavar="TIME", help="Such as 90, 500ms or 1h30m. 0 only looks."),
    click.option(
        "--text", "as_text", is_flag=True, help="Print only the answer, whole; the rest on stderr."
    ),
    click.option("--json", "as_json", is_flag=True, help="Print JSON on a terminal too."),
    flag("--full", "Give whole messages, not 2 KiB excerpts."),
    flag("--check", "Exit 4 on blocked, background, stalled, or an outcome but completed."),
    flag("--follow", "Go on after each result."),
    flag("--through-gaps", "With --follow, go on after a gap too."),
    reveal_option,
)


class _WaitGroup(Group):
    """It takes a cursor in place of a command, and imports `list` and `close` only on demand."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted([*self.commands, "list", "close"])

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name in self.commands:
            return self.commands[cmd_name]
        from ccwatch_cli.waiting.watches import close, list_watches

        return {"list": list_watches, "close": close}.get(cmd_name)

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        if args and args[0] not in (*self.list_commands(ctx), *ctx.help_option_names):
            args = ["resume", *args]
        return super().parse_args(ctx, args)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        records = [each.get_help_record(ctx) for each in self.commands["resume"].params]
        with formatter.section("Options after a CURSOR"):
            formatter.write_dl(list(filter(None, records)))
        super().format_commands(ctx, formatter)


@click.group(cls=_WaitGroup, subcommand_metavar="CURSOR | COMMAND [ARGS]...")
def wait() -> None:
    """Wait for sessions and signals.

    `ccwatch wait on SESSION` waits until its work is done, and prints the answer: for a person on
    a terminal, and as JSON into a pipe.

    SESSION is an id, a prefix of 6 or more characters, a transcript's path, a name or title, an
    anchor, pid:N, self or ID@HOST. A wait exits 0 on an event, 2 on timeout, 3 on a gap and 1 on
    an error.
    """


@wait.command()
@_arming_options
@reveal_option
@json_option
def arm(as_json: bool, **options: Any) -> None:
    """Print a cursor from which no event is missed."""
    armed = call(_arm_request(**options))
    exit_if_json(armed, as_json)
    say_warnings(armed["warnings"])
    say("\n".join(filter(None, (armed.get("phrase"), armed.get("channel"), armed["cursor"]))))


@wait.command()
@click.argument("cursor")
@waiting_options
@_fail_fast_option
def resume(cursor: str, **options: Any) -> int:
    """Wait from a cursor, or on the watch of that name. `ccwatch wait CURSOR` is the same."""
    return resume_wait(cursor, **options)


@wait.command()
@_arming_options
@waiting_options
def on(**options: Any) -> int:
    """Arm and wait in one step."""
    waiter = Waiter(**{name: options.pop(name) for name in WAITER_OPTIONS})

    def cursor() -> str:
        armed = calls.call(_arm_request(**options, waits_now=True))
        say_warnings(armed["warnings"])
        for key in ("phrase", "channel"):
            if key in armed:
                say(f"{key}: {armed[key]}", error=True)
        return armed["cursor"]

    with client(options["sessions"]) as calls:
        return waiter.run(calls, cursor)


def _arm_request(signal: bool, **options: Any) -> Arm:
    """Every other option has the name of its field."""
    if signal and not (options["channels"] or options["mint_channel"]):
        options["until"] += ("signal",)  # The service refuses this, and says what is missing.
    return Arm(**options)
