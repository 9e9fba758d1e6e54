"""``ccwatch sync``, ``ccwatch sources`` and ``ccwatch prune``."""

import sys
from dataclasses import replace
from functools import partial
from typing import Any

import click

from ccwatch_cli import options
from ccwatch_cli.display import counted, heading_of, say_caveats, title_of, when
from ccwatch_cli.output import exit_if_json, plain, say, say_warnings, table
from ccwatch_cli.progress import progress_bar
from ccwatch_cli.wiring import call
from watchd.api.admin.maintenance import (
    Prune,
    PruneResult,
    SemanticStatus,
    Sources,
    Sync,
    SyncResult,
)
from watchd.api.progress import Progress
from watchd.api.request import R, Request
from watchd.index.semantic.model import download_model, format_eta
from watchd.providers import fetching
from watchd.settings.paths import Home

_HEADER = ("AGENT", "SESSIONS", "MESSAGES", "MEMORY FILES", "LATEST", "FOLDER")
_tell = partial(say, error=True)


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
        done = _embed_all()
    if fetched:
        done["fetched"] = {name: each.copied for name, each in fetched.items()}
        if warnings := [line for each in fetched.values() for line in each.warnings]:
            done["warnings"] = [*done.get("warnings", ()), *warnings]
    exit_if_json(done, as_json)
    lines = done["skipped_lines"]
    skipped = f" {counted(lines, 'line')} could not be read." if lines else ""
    say(
        f"The index has {counted(done['sessions'], 'session')}, "
        f"{counted(done['messages'], 'message')} and "
        f"{counted(done['memory_files'], 'memory file')}.{skipped}"
    )
    if no_embed or done["meaning"]["enabled"]:
        say(_describe_meaning(done["meaning"]))
    say_caveats(done)


@click.command()
@options.json_option
def sources(as_json: bool) -> None:
    """Show each agent's folder, and what the index has of it."""
    found = call(Sources())
    exit_if_json(found, as_json)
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
    say(f"\n{_describe_meaning(found['meaning'])}")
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
    exit_if_json(result, as_json)
    for session in result["sessions"]:
        title = plain(title_of(session) or "")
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


def _embed_all() -> SyncResult:
    """Turns on search by meaning, and returns once everything is embedded."""
    download_model(Home.locate(), lambda news: _tell(plain(news)))
    most = 0

    with progress_bar("Embedding") as show:

        def on_progress(left: Progress) -> None:
            nonlocal most
            if "messages_left" not in left:
                return
            if not most:
                _tell(
                    f"Embedding {counted(left['messages_left'], 'message')}, the newest first, "
                    f"takes {format_eta(left['seconds_left'])}. Interrupting this loses nothing."
                )
            most = max(most, left["characters_left"], 1)
            show(most - left["characters_left"], most)

        return call(Sync(embed=True), on_progress)


def _describe_meaning(status: SemanticStatus) -> str:
    if not status["enabled"]:
        return "Search by meaning is off. `ccwatch sync --embed` turns it on."
    if "problem" in status:
        return f"Search by meaning is on, but has a problem. {plain(status['problem'])}"
    line = f"Search by meaning has {counted(status['passages'], 'passage')}."
    if left := status["messages_left"]:
        time = format_eta(status["seconds_left"])
        line += (
            f" Embedding {counted(left, 'more message')} takes {time}; "
            "`ccwatch sync --embed` returns when it is done."
        )
    return line
