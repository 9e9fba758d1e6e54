"""``ccwatch resume``."""

import os
import signal
import sys
from typing import NoReturn

import click

from ccwatch_cli import options
from ccwatch_cli.display import say_caveats
from ccwatch_cli.output import Exit, exit_if_json, say
from ccwatch_cli.wiring import call
from watchd.api.bookmarks import Resume, ResumeResult
from watchd.errors import NotFound, Unavailable, quoted


@click.command()
@click.argument("session")
@options.flag("--fork", "Go on in a copy, and leave the session as it is.")
@click.option("--print", "only_print", is_flag=True, help="Print the command, and do not run it.")
@options.flag("--restore", "Restore a bookmarked transcript that is gone, without asking.")
@options.flag("--force", "Resume a session that another process has open, without asking.")
@options.json_option
def resume(
    session: str, fork: bool, only_print: bool, restore: bool, force: bool, as_json: bool
) -> None:
    """Run the agent's own resume command, in the session's directory."""
    try:
        found = _find_command(session, fork)
    except NotFound as error:
        if not (error.details.get("restorable") and (restore or (not as_json and _agrees()))):
            raise
        from ccwatch_cli.history.bookmark import put_back

        say_caveats(put_back(error.details["session_id"]))
        found = _find_command(error.details["session_id"], fork)
    exit_if_json(found, as_json)
    say_caveats(found)
    if only_print:
        say(found["line"], wrap=False)
        return
    must_ask = found["is_open"] and not (fork or force) and sys.stdin.isatty()
    if must_ask and not click.confirm("Resume it anyway?", err=True):
        sys.exit(Exit.ERROR)
    _become(found["command"], found["cwd"])


def _find_command(session: str, fork: bool) -> ResumeResult:
    # With any part masked, the command would not work.
    return call(Resume(session, fork=fork, reveal=True))


def _agrees() -> bool:
    question = "Its transcript is gone, but it is bookmarked. Restore it?"
    return sys.stdin.isatty() and click.confirm(question, default=True, err=True)


def _become(command: list[str], directory: str) -> NoReturn:
    for ignored in (signal.SIGPIPE, signal.SIGXFSZ):  # By Python, and the agent would inherit that.
        signal.signal(ignored, signal.SIG_DFL)
    try:
        os.chdir(directory)
        os.execvpe(command[0], command, os.environ | {"PWD": directory})
    except OSError as error:
        raise Unavailable(
            f"Cannot run `{command[0]}` in {quoted(directory, 300)}: {error.strerror}. "
            "Check that it is installed and on your PATH; --print shows the command."
        ) from None
