"""``ccwatch bookmark``."""

import sys
from dataclasses import replace
from typing import Any

import click

from ccwatch_cli import display, options
from ccwatch_cli.help import Group
from ccwatch_cli.output import clipped, exit_if_json, plain, say, table
from ccwatch_cli.wiring import call, call_here
from watchd.api import bookmarks as api
from watchd.api.history import Show
from watchd.settings.config import Settings
from watchd.settings.paths import Home

_HEADER = ("SESSION", "AGENT", "SAVED", "PROJECT", "TAGS", "TITLE")
#: A whole id leaves a terminal no room for the title, and some ids begin with the time.
_ID_CHARACTERS = 18
_ONLY_READABLE = "Its agent keeps it in a database, so the copy can be read, but not restored."

_WHAT_NEXT = (
    "`ccwatch bookmark undelete SESSION` brings one back, and "
    "`ccwatch bookmark delete SESSION --purge` removes its files."
)

query_option = click.option("--query", metavar="TEXT", help="Only those with all of these words.")
tag_option = click.option("--tag", help="Only those with this tag.")


@click.group(cls=Group)
def bookmark() -> None:
    """Keep sessions after their agent has deleted them."""


@bookmark.command()
@click.argument("session", required=False)
@click.option("--tag", "tags", multiple=True, help="Add this tag. May be repeated.")
@click.option("--untag", multiple=True, metavar="TAG", help="Take this tag off.")
@click.option("--cwd", metavar="DIR", help="With no SESSION, look in this directory.")
@click.option("--summary", metavar="TEXT", help="Use this as the summary.")
@options.flag("--regenerate", "Have the Claude API write the summary, from masked text.")
@options.json_option
def save(regenerate: bool, as_json: bool, **fields: Any) -> None:
    """Save a session's files: by default your own, else the latest in this directory."""
    request = api.BookmarkSave(**fields)
    if regenerate and request.summary is not None:
        raise click.UsageError("Give --summary or --regenerate, not both.")
    saved = _save_with_summary(request) if regenerate else call(request)
    exit_if_json(saved, as_json)
    say("\n".join([f"Saved {_heading(saved)}", *_about(saved)]))
    display.say_caveats(saved)


@bookmark.command("list")
@query_option
@tag_option
@options.flag("--deleted", "Those that are deleted and still have their files.")
@options.limit_option(50)
@options.offset_option
@options.json_option
def list_bookmarks(as_json: bool, **fields: Any) -> None:
    """List them, the last saved first."""
    listed = call(request := api.BookmarkList(**fields))
    exit_if_json(listed, as_json)
    is_narrowed = request.query or request.tag or request.offset or request.deleted
    nothing = "No bookmark fits." if is_narrowed else "There is none. Try `ccwatch bookmark save`."
    say(_table(listed["bookmarks"]) if listed["bookmarks"] else nothing)
    if request.deleted and listed["bookmarks"]:
        say(_WHAT_NEXT, error=True)
    elif not request.deleted and (deleted := listed.get("deleted_count")):
        kept = display.counted(deleted, "deleted one")
        say(f"The files of {kept} are kept: add --deleted.", error=True)
    display.say_next_offset(listed.get("next_offset"))


@bookmark.command()
@click.argument("session")
@options.json_option
def show(session: str, as_json: bool) -> None:
    """Show one: its summary, directory, counts and the files that it touched."""
    shown = call(api.BookmarkShow(session))
    exit_if_json(shown, as_json)
    way_back = "`ccwatch bookmark restore` puts it back"
    if shown.get("conversation_only"):
        way_back = "`ccwatch show` reads the saved copy"
    facts = {
        "Directory": shown["cwd"],
        "Branch": display.branch_label(shown["branch"]),
        "Messages": f"{shown['message_count']:,}",
        "Tokens": f"{shown['input_tokens']:,} in, {shown['output_tokens']:,} out",
        "Saved": display.when(shown["saved_at"]),
        "Transcript": shown["transcript_gone"] and f"gone; {way_back}",
        "Behind": shown.get("behind") and "the session has messages that the saved copy lacks",
        "Export": "not_exportable" in shown and f"not possible. {shown['not_exportable']}",
    }
    lines = [_heading(shown), *_about(shown), ""]
    lines += (f"{name:<12}{plain(value)}" for name, value in facts.items() if value)
    say("\n".join(lines))
    if shown["resume_command"]:
        say(f"{'Resume':<12}{plain(shown['resume_command'])}", wrap=False)
    if touched := shown["files_touched"]:
        say("\n".join(["", "Files touched", *(f"  {plain(path)}" for path in touched)]))


@bookmark.command("tag")
@click.argument("session")
@click.argument("tags", metavar="[TAG]...", nargs=-1)
@click.option("--untag", multiple=True, metavar="TAG", help="Take this tag off.")
@options.json_option
def change_tags(as_json: bool, **fields: Any) -> None:
    """Add tags, or take some off, without saving the session again."""
    tagged = call(api.BookmarkTag(**fields))
    exit_if_json(tagged, as_json)
    say(plain(f"Tags: {', '.join(tagged['tags'])}") if tagged["tags"] else "It has no tags.")


@bookmark.command()
@click.argument("session")
@options.json_option
def restore(session: str, as_json: bool) -> None:
    """Put back the files that are missing, and print the command that resumes the session."""
    done = put_back(session)
    exit_if_json(done, as_json)
    restored = display.counted(len(done["restored"]), "file")
    kept = display.counted(len(done["kept"]), "file")
    rest = f", and left {kept} alone" if done["kept"] else ""
    _conclude(f"Restored {restored}{rest}." if done["restored"] else "Nothing is missing.", done)


@bookmark.command()
@click.argument("session")
@click.argument("directory", metavar="DIR")
@options.flag("--new-id", "Make it a session of its own.")
@options.flag("--no-rewrite-paths", "Change the directory, but no other path under the old one.")
@options.json_option
def export(no_rewrite_paths: bool, as_json: bool, **fields: Any) -> None:
    """Copy a saved session to another project, and print the command that resumes it there."""
    done = call_here(api.BookmarkExport(rewrite_paths=not no_rewrite_paths, **fields))
    exit_if_json(done, as_json)
    _conclude(f"Exported to {done['cwd']} as session {done['session_id']}.", done)


@bookmark.command()
@click.argument("session", required=False)
@tag_option
@query_option
@options.flag("--purge", "Remove the saved files too, for good.")
@options.flag("--yes", "Delete by tag or query without asking.")
@options.json_option
def delete(session: str | None, purge: bool, yes: bool, as_json: bool, **fields: Any) -> None:
    """Delete one, or all that fit. The agent's own files stay as they are."""
    request = api.BookmarkDelete(session, purge=purge, remove=yes or session is not None, **fields)
    result = call(request)
    exit_if_json(result, as_json)
    if not (found := result["bookmarks"]):
        say("No bookmark fits.")
        return
    say(_table(found))
    amount = display.counted(len(found), "bookmark") + (" and the saved files" if purge else "")
    if not result["removed"] and sys.stdin.isatty() and click.confirm(f"Delete {amount}?"):
        result = call(replace(request, remove=True, among=[each["session_id"] for each in found]))
    if not result["removed"]:
        say(f"Nothing was deleted. Add --yes to delete {amount}.")
    elif purge:
        say(f"Deleted {amount}.")
    else:
        say(f"Deleted {amount}. The saved files stay: {_WHAT_NEXT}")


@bookmark.command()
@click.argument("session")
@options.json_option
def undelete(session: str, as_json: bool) -> None:
    """Bring back one that was deleted without its files."""
    back = call(api.BookmarkUndelete(session))
    exit_if_json(back, as_json)
    say("\n".join([f"Brought back {_heading(back)}", *_about(back)]))


def put_back(session: str) -> api.BookmarkRestoreResult:
    return call_here(api.BookmarkRestore(session, anywhere=True))


def _save_with_summary(request: api.BookmarkSave) -> api.BookmarkSaveResult:
    from watchd.bookmarks.summaries import Summariser

    summariser = Summariser(Settings.load(Home.locate()).summary_model)
    session = (saved := call(request))["session_id"]
    summary = summariser.summary_of(call(Show(session))["messages"])[: api.MAX_SUMMARY_CHARACTERS]
    return {**saved, **call(api.BookmarkSave(session, summary=summary))}


def _heading(found: api.BookmarkInfo) -> str:
    project = display.project_label(found["project"])
    return display.heading(found["session_id"], found["provider"], project, found["updated_at"])


def _about(found: api.BookmarkInfo) -> list[str]:
    title, summary = display.title_of(found) or "", found["summary"]
    if "task" in found:  # The summary begins with the name alone.
        summary = summary.removeprefix(f"{found['title']}\n\n")
    lines = [
        "" if summary.startswith(title.removesuffix("…")) else plain(title),
        display.paragraph(summary),
        _ONLY_READABLE if "conversation_only" in found else "",
        plain(f"Tags: {', '.join(found['tags'])}") if found["tags"] else "",
    ]
    return [line for line in lines if line]


def _table(bookmarks: list[api.BookmarkInfo]) -> str:
    """Ids are long: once a transcript is gone, a short prefix may name another session."""
    rows = [
        (
            each["session_id"][: _ID_CHARACTERS if sys.stdout.isatty() else None],
            each["provider"],
            display.when(each["saved_at"]).partition(" ")[0],
            display.project_label(each["project"]),
            ",".join(each["tags"]),
            ("(gone) " if each["transcript_gone"] else "")
            + ("(behind) " if "behind" in each else "")
            + (display.title_of(each) or ""),
        )
        for each in bookmarks
    ]
    return "\n".join(clipped(table(_HEADER, rows)))


def _conclude(outcome: str, done: api.PlacedSession) -> None:
    say(plain(outcome))
    display.say_caveats(done)
    if done["resume_command"]:
        say(done["resume_command"], wrap=False)
