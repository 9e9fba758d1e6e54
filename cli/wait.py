"""``ccwatch wait``."""

import signal
import time
from collections.abc import Callable
from typing import Any

import click

from cli.options import flag, json_option, together
from cli.output import Exit, emit, leave_quietly, leave_with_reader, plain, say, table
from cli.wiring import client
from watchd.client import Client, Json
from watchd.durations import parse_duration

_arming_options: Callable[[Any], Any] = together(
    click.argument("sessions", metavar="[SESSION]...", nargs=-1),
    click.option(
        "--until",
        metavar="COND,...",
        multiple=True,
        help="Any of done (default), turn_end, message, phrase, signal, idle, blocked, stalled, "
        "exit.",
    ),
    click.option("--phrase", metavar="TEXT", help="Wait for a message that contains this."),
    flag("--mint-phrase", "Make up a phrase to wait for."),
    click.option("--stalled", metavar="TIME", help="Wait for this long a silence during work."),
    flag("--signal", "Wait for a signal; implied by a channel."),
    click.option(
        "--channel", "channels", metavar="NAME", multiple=True, help="Watch this channel."
    ),
    flag("--mint-channel", "Make up a channel to watch."),
    click.option(
        "--since",
        type=click.Choice(["now", "next", "prompt", "start"]),
        default="now",
        help="Begin now; now, ignoring present states; at the latest prompt; or at the start.",
    ),
    flag("--all", "Return when every target has matched."),
    flag("--ignore-background", "For done: commands and timers left running hold nothing up."),
    flag("--fail-fast", "With --all, return at the first outcome other than completed."),
    flag("--expect", "Accept a session that has yet to start: a full id, pid:N or cwd:PATH."),
    click.option("--name", metavar="LABEL", help="A label for `wait list`."),
    json_option,
)
_waiting_options: Callable[[Any], Any] = together(
    click.option("--timeout", metavar="TIME", help="Such as 90, 500ms or 1h30m. 0 only looks."),
    flag("--full", "Give whole messages, not 2 KiB excerpts."),
    flag("--check", "Exit 4 on blocked, stalled, or an outcome other than completed."),
    flag("--follow", "Go on, printing one result a line."),
    flag("--through-gaps", "With --follow, go on after a gap too."),
)


class _WaitGroup(click.Group):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        if args and args[0] not in (*self.commands, *ctx.help_option_names):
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

    SESSION is an id, a prefix of 6 or more characters, a transcript's path, a name or title, an
    anchor, pid:N, self or ID@HOST. A wait exits 0 on an event, 2 on timeout, 3 on a gap and 1 on
    an error.
    """


@wait.command()
@_arming_options
def arm(as_json: bool, **options: Any) -> None:
    """Print a cursor from which no event is missed."""
    with client(options["sessions"]) as engine:
        armed = _arm(engine, options)
    if as_json:
        emit(armed)
        return
    _warn(armed)
    say("\n".join(armed[key] for key in ("phrase", "channel", "cursor") if key in armed))


@wait.command()
@click.argument("cursor")
@_waiting_options
@click.option("--json", is_flag=True, hidden=True, expose_value=False)
def resume(cursor: str, **options: Any) -> int:
    """Wait from a cursor. `ccwatch wait CURSOR` is the same."""
    with client() as engine:
        return _Waiter(**options).run(engine, lambda: cursor)


@wait.command()
@_arming_options
@_waiting_options
def on(as_json: bool, **options: Any) -> int:
    """Arm and wait in one step."""
    names = ("timeout", "full", "check", "follow", "through_gaps")
    waiter = _Waiter(**{name: options.pop(name) for name in names})

    def cursor() -> str:
        armed = _arm(engine, options | {"waits_now": True})
        _warn(armed)
        for key in ("phrase", "channel"):
            if key in armed:
                say(f"{key}: {armed[key]}", error=True)
        return str(armed["cursor"])

    with client(options["sessions"]) as engine:
        return waiter.run(engine, cursor)


@wait.command("list")
@click.option(
    "--session", metavar="SESSION", help="Whose; by default your own, or else everyone's."
)
@json_option
def list_watches(session: str | None, as_json: bool) -> None:
    """Show open watches, each with a cursor to go on from."""
    with client() as engine:
        listed = engine.call("watches", session=session)
    if as_json:
        emit(listed)
    elif not listed["watches"]:
        say("No watch is remembered. One is, for 7 days, if an agent arms it or it has a --name.")
    else:
        rows = [
            (each.get("name"), ",".join(each["until"]), _targets_of(each), each["cursor"])
            for each in listed["watches"]
        ]
        say("\n".join(table(("NAME", "UNTIL", "TARGETS", "CURSOR"), rows)))


def describe_watch(watch: Json) -> str:
    name = f"{watch['name']}: " if "name" in watch else ""
    return f"{name}{','.join(watch['until'])} on {_targets_of(watch)}, cursor {watch['cursor']}"


def _targets_of(watch: Json) -> str:
    first, *others = (name for target in watch["targets"] for name in target.values())
    return f"{first} and {len(others)} more" if others else str(first)


def _arm(engine: Client, options: Json) -> Json:
    if options.pop("signal") and not (options["channels"] or options["mint_channel"]):
        options["until"] += ("signal",)  # Which the engine refuses, saying what is missing.
    return engine.call("arm", request=options)


def _warn(armed: Json) -> None:
    for warning in armed["warnings"]:
        say(f"warning: {plain(warning)}", error=True)


class _Interrupted(BaseException):
    pass


class _Waiter:
    def __init__(
        self, timeout: str | None, full: bool, check: bool, follow: bool, through_gaps: bool
    ) -> None:
        if through_gaps and not follow:
            raise click.UsageError("--through-gaps needs --follow.")
        seconds = None if timeout is None else parse_duration(timeout, "--timeout")
        self._deadline = None if seconds is None else time.time() + seconds
        self._full, self._check, self._follow = full, check, follow
        self._through_gaps = through_gaps
        self._signal = 0
        self._interruptible = False

    def run(self, engine: Client, first_cursor: Callable[[], str]) -> int:
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, self._interrupt)
        unread = Exit.EVENT if self._follow else Exit.NO_READER
        stay = leave_with_reader(unread)
        cursor = first_cursor()
        try:
            while True:
                result = self._next(engine, cursor)
                if (code := self._exit_code(result)) is not None:
                    stay()
                    emit(result)
                    if self._signal:  # It may have cut into anything, so cleaning up could hang.
                        leave_quietly(code)
                    return code
                emit(result)
                cursor = result["cursor"]
        except BrokenPipeError:
            leave_quietly(unread)

    def _next(self, engine: Client, cursor: str) -> Json:
        """A signal cuts in only here, so it never parts a result from its printing."""
        try:
            self._interruptible = True
            if not self._signal:
                result = engine.call(
                    "wait", cursor=cursor, deadline=self._deadline, full=self._full
                )
                self._interruptible = False
                return result
            self._interruptible = False
        except _Interrupted:
            pass
        return {"status": "waiting", "cursor": cursor, "events": []}

    def _interrupt(self, number: int, _: object) -> None:
        self._signal = number
        if self._interruptible:
            self._interruptible = False
            raise _Interrupted

    def _exit_code(self, result: Json) -> int | None:
        """None to go on."""
        if result["status"] == "waiting":
            return Exit.SIGNALLED + self._signal if self._signal else Exit.TIMEOUT
        if result["status"] != "event":
            return None if self._through_gaps and "cursor" in result else Exit.GAP
        if self._check and not all(map(_went_well, result["events"])):
            return Exit.CHECK_FAILED
        return None if self._follow else Exit.EVENT


def _went_well(event: Json) -> bool:
    stuck = event["kind"] in ("blocked", "stalled", "background")
    return not stuck and event.get("outcome", "completed") == "completed"
