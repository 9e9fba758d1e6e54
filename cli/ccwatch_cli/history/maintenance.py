"""``ccwatch sync``, ``ccwatch sources`` and ``ccwatch prune``."""

import sys
from dataclasses import replace
from typing import Any

import click

from ccwatch_cli import options
from ccwatch_cli.history import semantic
from ccwatch_cli.history.output import counted, heading_of, say_caveats, when
from ccwatch_cli.output import emit, plain, say, say_warnings, table
from ccwatch_cli.progress import progress_bar
from ccwatch_cli.wiring import call
from watchd.api.maintenance import Prune, PruneResult, Sources, Sync
from watchd.api.progress import Progress
from watchd.api.request import R, Request
from watchd.providers import fetching
from watchd.settings.paths import Home

_HEADER = ("AGENT", "SESSIONS", "MESSAGES", "MEMORY FILES", "LATEST", "FOLDER")


@click.command()
@options.flag("--force", "Read every transcript again, and check the index for damage.")
@options.flag("--embed", "Turn on search by meaning: download a model, and embed all prose.")
@options.flag("--no-embed", "Turn it off, and drop its vectors.")
@options.json_option
def sync(force: bool, embed: bool, no_embed: bool, as_json: bool) -> None:
    """Bring the index up to date. A search does so too, but does not wait for long."""
    if embed and no_embed:
        raise click.UsageError("--embed and --no-embed contradict each other. Leave one out.")
    done = _call_with_bar(Sync(force=force, no_embed=no_embed))
    # Only now, so that a slow server holds up nothing; and here, with the user's sign-in.
    if fetched := fetching.fetch_all(Home.locate(), force=force):
        done = _call_with_bar(Sync())
    if embed:
        done = semantic.turn_on()
    if fetched:
        done["fetched"] = {name: each.copied for name, each in fetched.items()}
        if warnings := [line for each in fetched.values() for line in each.warnings]:
            done["warnings"] = [*done.get("warnings", ()), *warnings]
    if as_json:
        emit(done)
        return
    lines = done["skipped_lines"]
    skipped = f" {counted(lines, 'line')} could not be read." if lines else ""
    say(
        f"The index has {counted(done['sessions'], 'session')}, "
        f"{counted(done['messages'], 'message')} and "
        f"{counted(done['memory_files'], 'memory file')}.{skipped}"
    )
    if no_embed or done["meaning"]["enabled"]:
        say(semantic.describe(done["meaning"]))
    say_caveats(done)


@click.command()
@options.json_option
def sources(as_json: bool) -> None:
    """Show each agent's folder, and what the index has of it."""
    found = call(Sources())
    if as_json:
        emit(found)
        return
    rows = [
        (
            each["provider"],
            *(f"{each[key]:,}" for key in ("sessions", "messages", "memory_files")),
            when(each["updated_at"]),
            each["root"] if each["exists"] else f"{each['root']} (not there)",
        )
        for each in found["sources"]
    ]
    say("\n".join(table(_HEADER, rows)))
    say(f"\n{semantic.describe(found['meaning'])}")
    say_caveats(found)


@click.command()
@options.before_option
@options.project_option
@options.provider_option
@click.option("--session", metavar="SESSION", help="Only this session and its subagents.")
@click.option("--matching", metavar="TEXT", help="Only entries that hold this, in any case.")
@options.hub_options
@options.flag("--yes", "Remove without asking.")
@options.json_option
def prune(yes: bool, as_json: bool, **fields: Any) -> None:
    """Remove entries from the index for good. The agents' own transcripts stay as they are."""
    result = _call_with_bar(request := Prune(remove=yes, **fields))
    if as_json:
        emit(result)
        return
    for session in result["sessions"]:
        title = plain(session["title"] or "")
        say(f"{heading_of(session)}  {_entries(session['entry_count'])}  {title}")
    may_ask = not yes and result["sessions"] and sys.stdin.isatty()
    if may_ask and click.confirm(f"Remove {_amount(result)} for good?"):
        result = _call_with_bar(replace(request, remove=True))
    if not result["sessions"]:
        say(f"Nothing in the {'hub' if request.hub else 'index'} fits.")
    elif result["removed"]:
        say(f"Removed {_amount(result)}.")
    else:
        say(f"Nothing was removed. Add --yes to remove {_amount(result)}.")
    say_warnings(result["warnings"])


def _amount(result: PruneResult) -> str:
    return f"{_entries(result['entry_count'])} of {counted(result['session_count'], 'session')}"


def _entries(count: int) -> str:
    return counted(count, "entry", "entries")


def _call_with_bar(request: Request[R]) -> R:
    with progress_bar("Indexing") as show:

        def on_progress(progress: Progress) -> None:
            if "read_bytes" in progress:
                show(progress["read_bytes"], progress["total_bytes"])

        return call(request, on_progress)
