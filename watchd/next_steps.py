"""What an error or a warning says to do next, in the words of the face that will show it."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Literal, NamedTuple

#: `program` is MCP and the Python client, which have the same names for arguments.
Face = Literal["shell", "program", "web", "tui"]

_face: ContextVar[Face] = ContextVar("face", default="shell")


@contextmanager
def shown_in(face: Face) -> Iterator[None]:
    before = _face.set(face)
    try:
        yield
    finally:
        _face.reset(before)


class Step(NamedTuple):
    """One sentence for each face. A face that has none of its own gets the shell's."""

    shell: str
    program: str = ""
    web: str = ""
    tui: str = ""

    def __call__(self, session: str = "SESSION") -> str:
        text: str = getattr(self, _face.get()) or self.shell
        return text.format(session=session)


READ = Step(
    "`ccwatch show {session} --tools` prints what there is of it.",
    web="What there is of it can still be read here.",
    tui="Press Enter in the list to read what there is of it.",
)
RESTORE = Step(
    "`ccwatch bookmark restore {session}` puts back what was saved.",
    web="Restore, under Saved, puts back what was saved.",
)
FIND_BOOKMARK = Step(
    "`ccwatch bookmark list` shows them all, and `ccwatch bookmark save SESSION` makes one.",
    web="Saved lists them all, and Available the sessions that can be saved.",
    tui="Press s to list them all, or b on a session to make one.",
)
UNDELETE = Step(
    "`ccwatch bookmark undelete {session}` brings it back.",
    web="Bring it back from Deleted, under Saved.",
    tui="Press S to list the deleted ones, and b to bring it back.",
)
NEW_ID = Step(
    "Add --new-id to make a session of its own.",
    program="Set new_id to make a session of its own.",
    web="Tick “Give the copy a new id” to make a session of its own.",
)
EXPORT = Step(
    "To move it, run `ccwatch bookmark save {session}` and then "
    "`ccwatch bookmark export {session} DIR --new-id`.",
    web="To move it, save it, and export it to another project with a new id.",
)
EXPORT_SAVED = Step(
    "To move it, run `ccwatch bookmark export {session} DIR --new-id`.",
    web="To move it, export it to another project with a new id.",
)
FORK = Step(
    "--fork goes on in a copy.",
    program="With fork, it goes on in a copy.",
    web="Close it there first.",
    tui="Press f to go on in a copy.",
)
NO_FORK = Step(
    "Resume it without `--fork`.", program="Resume it without fork.", tui="Press r to resume it."
)
NAME_SESSION = Step(
    "Name one that `ccwatch list` shows, or give its directory with --cwd.",
    program="Name a session, or give its directory as cwd.",
)
LEAVE_HUB = Step("leave out --hub", program="leave out hub", web="switch to This machine")
HOST_NEEDS_HUB = Step(
    "Add --hub, or leave out --host.",
    program="Set hub, or leave out host.",
    web="Switch to All machines.",
)
FIND_IN_HUB = Step("See `ccwatch list --hub`.", web="Look for it under Search.")


def in_a_ui() -> bool:
    """There nobody can wait, so advice on waiting would mislead."""
    return _face.get() in ("web", "tui")
