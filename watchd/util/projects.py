"""The project that a directory belongs to: its git work tree, or else itself."""

import os
import stat
from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple, Self

from watchd.errors import InvalidArgument, quoted
from watchd.model import Caller
from watchd.system import kernel
from watchd.util.text import compose_accents, fold_case

_NAMES_LISTED = 8

_BRANCH = "ref: refs/heads/"


class Checkout(NamedTuple):
    """Where a directory lies in git's terms."""

    project: str
    #: The top of its linked worktree, if it is in one.
    worktree: str | None = None
    branch: str | None = None


def project_of(directory: str) -> str:
    """A linked worktree counts as its main one. Blocks."""
    marker = _marker_above(directory)
    return _main_tree_of(marker) or str(marker.parent) if marker else directory


def checkout_of(directory: str) -> Checkout:
    """Blocks."""
    if (marker := _marker_above(directory)) is None:
        return Checkout(directory)
    main, top = _main_tree_of(marker), str(marker.parent)
    return Checkout(main or top, top if main else None, _branch_of(marker))


def _marker_above(directory: str) -> Path | None:
    for marker in filter(os.path.exists, _possible_markers(directory)):
        if (os.path.isdir(marker) and not is_left_over(marker)) or os.path.isfile(marker):
            return marker
    return None


@lru_cache(maxsize=64)
def _possible_markers(directory: str) -> list[Path]:
    """Making the paths costs several times as much as looking at them."""
    return [folder / ".git" for folder in (Path(directory), *Path(directory).parents)]


def is_left_over(marker: Path) -> bool:
    """A sandbox can leave an empty one in a shared folder such as /tmp."""
    with suppress(OSError):
        return bool(marker.parent.stat().st_mode & stat.S_ISVTX) and not (marker / "HEAD").exists()
    return False


def _git_folder_of(marker: Path) -> Path:
    if os.path.isdir(marker):
        return marker
    return marker.parent / os.fsdecode(marker.read_bytes()).removeprefix("gitdir:").strip()


def _main_tree_of(marker: Path) -> str | None:
    """None for a main tree, and for a submodule, which has no common directory."""
    with suppress(OSError, ValueError):
        if (own := _git_folder_of(marker)) is not marker:
            common = (own / os.fsdecode((own / "commondir").read_bytes()).strip()).resolve()
            return str(common.parent if common.name == ".git" else common)
    return None


def _branch_of(marker: Path) -> str | None:
    with suppress(OSError, ValueError):
        head = (_git_folder_of(marker) / "HEAD").read_text("utf-8", "replace").strip()
        # A repository that keeps its references in a table names `.invalid` here.
        if head.startswith(_BRANCH) and head != f"{_BRANCH}.invalid":
            return head.removeprefix(_BRANCH)
    return None


class KnownProject(NamedTuple):
    """The projects of one name."""

    name: str
    session_count: int


class ProjectFilter(NamedTuple):
    """What ``--project`` was given: a path, which includes what lies below it, or a name."""

    paths: tuple[str, ...]
    name: str | None
    #: The names that stand in for ``name``, if no project has just that one.
    alike: tuple[str, ...] = ()

    @classmethod
    def of(cls, given: str, caller: Caller) -> Self:
        if "\0" in given:
            raise InvalidArgument(f"{quoted(given)} cannot name a project. Give a path or a name.")
        path = caller.absolute(given)
        is_path = "/" in given or given in (".", "..", "~")
        return cls((path, kernel.real_path(path)), None if is_path else given)

    def widened(self, known: Iterable[KnownProject]) -> tuple[Self, list[str]]:
        """For a name that admits nothing: that name in any case, or else all that contain it.

        It is only for reading, never for what removes or shares. It comes with its warnings.
        """
        wanted, names = fold_case(self.name or ""), [each.name for each in known]
        if same := [name for name in names if fold_case(name) == wanted]:
            return self._replace(alike=tuple(same)), []
        missed = f"No project is called {quoted(self.name)}."
        if alike := [name for name in names if wanted in fold_case(name)]:
            return self._replace(alike=tuple(alike)), [f"{missed} Showing {_some(alike)}."]
        return self, [f"{missed} The latest are {_some(names)}."] if names else []

    def admits(self, directory: str | None, project: str | None) -> bool:
        folder_name = compose_accents(os.path.basename(project or ""))
        if self.name and folder_name in map(compose_accents, (self.name, *self.alike)):
            return True
        places = [f"{compose_accents(place)}/" for place in (directory, project) if place]
        tops = tuple(f"{compose_accents(path).rstrip('/')}/" for path in self.paths)
        return any(place.startswith(tops) for place in places)


def _some(names: list[str]) -> str:
    listed, others = ", ".join(map(repr, names[:_NAMES_LISTED])), len(names) - _NAMES_LISTED
    return f"{listed} and {others:,} more" if others > 0 else listed
