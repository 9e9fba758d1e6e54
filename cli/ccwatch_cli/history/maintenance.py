"""``ccwatch sync``, ``ccwatch sources`` and ``ccwatch prune``."""

import sys
from contextlib import AbstractContextManager
from operator import itemgetter

import click

from ccwatch_cli import options
from ccwatch_cli.history import semantic
from ccwatch_cli.history.output import counted, heading, say_caveats, when
from ccwatch_cli.output import emit, plain, say, table
from ccwatch_cli.progress import progress_bar
from ccwatch_cli.wiring import client
from watchd.client.connection import Json, OnProgress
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
    with client() as engine:
        with _progress_bar() as on_progress:
            done = engine.call("sync", on_progress, force=force, no_embed=no_embed)
            # Only now, so that a slow server holds up nothing; and here, with the user's sign-in.
            if fetched := fetching.fetch_all(Home.locate(), force=force):
                done = engine.call("sync", on_progress)
        if embed:
            done = semantic.turn_on(engine)
    if fetched:
        done["fetched"] = {name: each.copied for name, each in fetched.items()}
        if warnings := [line for each in fetched.values() for line in each.warnings]:
            done["warnings"] = [*done.get("warnings", ()), *warnings]
    if as_json:
        emit(done)
        return
    skipped = f" {counted(done['skipped_lines'], 'line')} could not be read."
    say(
        f"The index has {counted(done['sessions'], 'session')}, "
        f"{counted(done['messages'], 'message')} and "
        f"{counted(done['memory_files'], 'memory file')}.{skipped * bool(done['skipped_lines'])}"
    )
    if no_embed or done["meaning"]["enabled"]:
        say(semantic.described(done["meaning"]))
    say_caveats(done)


@click.command()
@options.json_option
def sources(as_json: bool) -> None:
    """Show each agent's folder, and what the index has of it."""
    with client() as engine:
        found = engine.call("sources")
    if as_json:
        emit(found)
        return
    rows = [
        (
            each["provider"],
            *(f"{each[key]:,}" for key in ("sessions", "messages", "memory_files")),
            when(each["updated_at"]),
            each["root"] + " (not there)" * (not each["exists"]),
        )
        for each in found["sources"]
    ]
    say("\n".join(table(_HEADER, rows)))
    say(f"\n{semantic.described(found['meaning'])}")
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
def prune(matching: str | None, hub: bool, yes: bool, as_json: bool, **where: str | None) -> None:
    """Remove entries from the index for good. The agents' own transcripts stay as they are."""
    with client() as engine:

        def run(*, remove: bool) -> Json:
            with _progress_bar() as on_progress:
                return engine.call(
                    "prune", on_progress, where=where, matching=matching, remove=remove, hub=hub
                )

        result = run(remove=yes)
        if as_json:
            emit(result)
            return
        for session in result["sessions"]:
            title = plain(session["title"] or "")
            say(f"{heading(session)}  {_entries(session)}  {title}")
        if not yes and result["sessions"] and sys.stdin.isatty():
            agreed = click.confirm(f"Remove {_amount(result)} for good?")
            result = run(remove=True) if agreed else result
    if not result["sessions"]:
        say(f"Nothing in the {'hub' if hub else 'index'} fits.")
    elif result["removed"]:
        say(f"Removed {_amount(result)}.")
    else:
        say(f"Nothing was removed. Add --yes to remove {_amount(result)}.")
    say_caveats(result)


def _amount(result: Json) -> str:
    return f"{_entries(result)} of {counted(result['session_count'], 'session')}"


def _entries(account: Json) -> str:
    return counted(account["entry_count"], "entry", "entries")


def _progress_bar() -> AbstractContextManager[OnProgress | None]:
    return progress_bar("Indexing", itemgetter("read_bytes", "total_bytes"))
