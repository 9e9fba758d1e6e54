"""``ccwatch hub``."""

import sys
from dataclasses import replace
from typing import Any

import click

from ccwatch_cli import options
from ccwatch_cli.display import counted, when
from ccwatch_cli.help import Group
from ccwatch_cli.output import Exit, emit, exit_if_json, plain, say, say_warnings, table
from ccwatch_cli.progress import progress_bar
from ccwatch_cli.wiring import call
from watchd.api.admin.hub import HubJoin, HubLeave, HubStatus, HubStatusResult, HubSync
from watchd.api.progress import Progress
from watchd.errors import InvalidArgument
from watchd.settings.paths import Home

_HEADER = ("MACHINE", "STATE", "HEARD", "SESSIONS", "UNSENT", "VERSION")
_WHAT_IS_SENT = """\
As {host}, this machine sends to {url}, for {projects}:
  - prompts, replies, summaries and titles, past and future, with secrets masked
  - each session's state, directory, branch, model and git remote (without credentials)
  - the command or question at which a session waits for a person, masked too
  - signals on channels that start with hub:, as they are
Tool output, reasoning and memory files stay here. Whoever can connect there sees it all."""


@click.group(cls=Group)
def hub() -> None:
    """Wait, signal and search across machines, through PostgreSQL."""


@hub.command()
@click.argument("url")
@click.option("--name", metavar="HOST", help="This machine's name; by default its host name.")
@click.option("--only", metavar="PROJECT", multiple=True, help="Send only this path or project.")
@options.flag("--everything", "Lift the --only of an earlier join.")
@options.flag("--take-over", "Take the name from a machine that this one replaces.")
@options.flag("--yes", "Join without asking.")
@options.json_option
def join(only: tuple[str, ...], everything: bool, yes: bool, as_json: bool, **fields: Any) -> int:
    """Join the hub at URL.

    An example is postgresql://ccwatch@db.example.org/ccwatch.

    The password may be in the URL, in PGPASSWORD or in ~/.pgpass.
    """
    if only and everything:
        raise click.UsageError("--only contradicts --everything. Leave one out.")
    plan = call(request := HubJoin(only=only if only or everything else None, **fields))
    projects = ", ".join(plan["only"]) or "every project"
    notice = _WHAT_IS_SENT.format(host=plan["host"], url=plan["url"], projects=projects)
    say("\n".join(map(plain, notice.splitlines())), error=as_json)
    say_warnings(plan["warnings"])
    if not (yes or (sys.stdin.isatty() and click.confirm("Join?", err=True))):
        raise InvalidArgument("Nothing was sent, and the hub was not joined. Add --yes to join.")
    call(replace(request, commit=True))
    found = call(HubStatus())  # This starts the daemon, and shows that it can connect too.
    if as_json:
        emit(found)
    else:
        say("Joined. History follows in the background; `ccwatch hub sync` waits for it.")
    return _report_problem(found)


@hub.command()
@options.json_option
def status(as_json: bool) -> int:
    """Show the hub's machines. Exits 1 if it is not joined or cannot be reached."""
    if not Home.locate().hub.exists():
        emit({"joined": False}) if as_json else say("No hub is joined. See `ccwatch hub join -h`.")
        return Exit.ERROR
    found = call(HubStatus())
    emit(found) if as_json else _show(found)
    return _report_problem(found)


@hub.command()
@options.json_option
def sync(as_json: bool) -> None:
    """Return once the hub has all that this machine shares."""
    most = 0

    def on_progress(progress: Progress) -> None:
        nonlocal most
        if "unsent" in progress:
            most = max(most, unsent := progress["unsent"] or 0)
            show(most - unsent, most or None)

    with progress_bar("Sending") as show:
        found = call(HubSync(), on_progress)
    emit(found) if as_json else _show(found)


@hub.command()
@options.flag("--purge", "Also remove this machine's sessions from the hub.")
@options.json_option
def leave(purge: bool, as_json: bool) -> None:
    """Stop sending, forget the password, and free this machine's name."""
    left = call(HubLeave(purge=purge))
    exit_if_json(left, as_json)
    removed = f"{counted(left['removed_sessions'], 'session')} removed from it"
    say(f"Left the hub, with {removed if purge else 'its history still there'}.")
    say_warnings(left["warnings"])


def _show(found: HubStatusResult) -> None:
    projects = ", ".join(found["only"]) or "every project"
    say(plain(f"{found['host']} shares {projects} with {found['url']}."))
    rows = [
        (
            each["host"],
            each["state"],
            when(each["heard_at"]),
            f"{each['sessions']:,}",
            None if each["unsent"] is None else f"{each['unsent']:,}",
            each["version"],
        )
        for each in found.get("hosts", ())
    ]
    if rows:
        say("\n".join(table(_HEADER, rows)))


def _report_problem(found: HubStatusResult) -> int:
    if "problem" in found:
        say(plain(found["problem"]), error=True)
    return Exit.ERROR if "problem" in found else 0
