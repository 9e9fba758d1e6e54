"""A git worktree for one worker."""

import os
import subprocess
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import NamedTuple

from watchd.errors import InvalidArgument, Unavailable, WatchError, quoted
from watchd.system import kernel
from watchd.util.projects import project_of

#: It lies in the project, so that the trust and the sandbox that apply there apply to it too.
_FOLDER = ".worktrees"
_BRANCH_PREFIX = "ccwatch/"


class Worktree(NamedTuple):
    """One that has just been made."""

    path: str
    branch: str
    #: Its counterpart of the caller's directory.
    directory: str
    #: The checkout that it was made from, and the commit at which it began.
    origin: str
    commit: str
    has_new_branch: bool
    #: The checkout has changes that are in no commit, and so not in the worktree.
    lacks_changes: bool


def create(directory: str, branch: str | None, label: str) -> Worktree:
    """On ``branch``, which is made if need be; by default on a new one, named after ``label``."""
    top = _git(directory, "rev-parse", "--show-toplevel")
    if not _succeeds(top, "rev-parse", "--verify", "HEAD"):
        raise InvalidArgument(f"{top} has no commit to make a worktree from. Commit first.")
    if branch and not _is_branch_name(top, branch):
        raise InvalidArgument(f"{quoted(branch)} cannot name a git branch. Choose another name.")
    is_new = not (branch and _has_branch(top, branch))
    path = _claim_folder(top, label, needs_branch=not branch)
    branch = branch or _BRANCH_PREFIX + path.name
    try:
        _git(
            top, "worktree", "add", *(["-b", branch, str(path)] if is_new else [str(path), branch])
        )
    except WatchError:
        with suppress(OSError):
            path.rmdir()
        raise
    inside = path / os.path.relpath(kernel.real_path(directory), top)
    return Worktree(
        str(path),
        branch,
        os.path.normpath(inside if inside.is_dir() else path),
        top,
        _git(str(path), "rev-parse", "HEAD"),
        has_new_branch=is_new,
        lacks_changes=is_new and bool(_git(top, "--no-optional-locks", "status", "--porcelain")),
    )


def remove_if_untouched(worktree: Worktree) -> bool:
    """Any new commit or file keeps it, even a file that git ignores."""
    path, status = worktree.path, ("status", "--porcelain", "--ignored", "--untracked-files=all")
    with suppress(WatchError):
        tips = _git(path, "rev-parse", "HEAD", f"refs/heads/{worktree.branch}").split()
        if set(tips) == {worktree.commit} and not _git(path, *status):
            _git(worktree.origin, "worktree", "remove", path)
            if worktree.has_new_branch:
                _succeeds(worktree.origin, "branch", "--delete", worktree.branch)
            return True
    return False


def _claim_folder(top: str, label: str, *, needs_branch: bool) -> Path:
    """Making it is the claim, so workers that start together each get their own."""
    parent = Path(project_of(top), _FOLDER)
    try:
        with suppress(FileExistsError):
            parent.mkdir()
            (parent / ".gitignore").write_text("*\n")
        for number in count(1):
            path = parent / (label if number == 1 else f"{label}-{number}")
            if not (needs_branch and _has_branch(top, _BRANCH_PREFIX + path.name)):
                with suppress(FileExistsError):
                    path.mkdir()
                    break
    except OSError as error:
        raise Unavailable(
            f"Cannot make a worktree in {parent}: {error.strerror}. Leave out --worktree, or run "
            "this where the project can be written."
        ) from None
    return path


def _is_branch_name(top: str, name: str) -> bool:
    is_plain = not name.startswith("-") and "\0" not in name
    return is_plain and _succeeds(top, "check-ref-format", f"refs/heads/{name}")


def _has_branch(top: str, name: str) -> bool:
    return _succeeds(top, "show-ref", "--verify", f"refs/heads/{name}")


def _succeeds(directory: str, *arguments: str) -> bool:
    with suppress(InvalidArgument):
        _git(directory, *arguments)
        return True
    return False


def _git(directory: str, *arguments: str) -> str:
    try:
        done = subprocess.run(
            ["git", "-C", directory, *arguments], stdin=subprocess.DEVNULL, capture_output=True
        )
    except OSError as error:
        raise Unavailable(f"A worktree needs git: {error.strerror}. Install it.") from None
    if done.returncode:
        said = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise InvalidArgument(f"No worktree was made. Mend what git says, and try again: {said}")
    return os.fsdecode(done.stdout).removesuffix("\n")
