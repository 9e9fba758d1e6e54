"""What it takes to keep a session's files, and to move it to another directory.

The defaults suit any agent that keeps each session in files of its own. Everything here blocks.
"""

import os
import re
import time
from collections.abc import Iterable, Iterator
from contextlib import closing
from typing import ClassVar, NamedTuple

from watchd import next_steps
from watchd.errors import InvalidArgument, Unavailable
from watchd.model import ToolCall
from watchd.providers.parts.base import ProviderPart, ProviderT_co
from watchd.providers.rewriting import Relocation, rewrite_lines
from watchd.tail.blobs import COMPRESSED_SUFFIX, Blob, is_database, open_blob
from watchd.tail.lines import lines_between
from watchd.util.litter import is_litter

_WRITING_TOOL = re.compile("(?i)write|edit|replace|create|delete|patch")
_PATH_FIELDS = ("file_path", "filePath", "notebook_path", "path", "target_file", "TargetFile")
_PATCHED = re.compile(r"(?m)\*\*\* (?:(?:Add|Update|Delete) File|Move to): (.+?)(?=\\n|$)")


class OutputFile(NamedTuple):
    """A file that is to be made."""

    path: str
    content: Iterable[bytes]


class SessionFiles(ProviderPart[ProviderT_co]):
    """The optional part of a provider that lists a session's files, and can move them."""

    #: The agent looks for an id in the directory's own folder, so two may hold the same.
    has_project_folders: ClassVar[bool] = False
    #: Any session of the agent's can be exported, so that is worth suggesting.
    always_moves: ClassVar[bool] = False
    #: A warning for whoever moves a session and keeps its id.
    same_id_caveat: ClassVar[str] = ""

    def __init__(self, provider: ProviderT_co) -> None:
        super().__init__(provider)
        #: In the library, the files that were saved. Others may have come to lie among them.
        self.only: set[str] | None = None

    def files_of(self, session_id: str) -> list[str]:
        """Its transcripts, and then all else that belongs to it. Empty if it is gone."""
        self.provider.refresh(time.monotonic(), session_id)
        transcripts = self.provider.files.get(session_id, ())
        others = self.companions(session_id) if transcripts else ()
        found = dict.fromkeys([*transcripts, *others])
        return [path for path in found if self.only is None or path in self.only]

    def is_in_database(self, session_id: str) -> bool:
        """It is rows in a database of the agent's, which ccwatch neither copies nor writes."""
        self.provider.refresh(time.monotonic(), session_id)
        return any(map(is_database, self.provider.files.get(session_id, ())))

    def companions(self, session_id: str) -> Iterable[str]:
        """Its subagents' files, and any others that it needs."""
        return ()

    def slot_of(self, path: str) -> str:
        """What stays the same of a file's path when the agent moves or compresses it."""
        return path.removesuffix(COMPRESSED_SUFFIX)

    def in_order_of_arrival(self, paths: Iterable[str]) -> list[str]:
        """The order in which to restore them, so that the agent takes no part for the whole."""
        return sorted(paths, reverse=True)

    def copy_under(self, folder: str, paths: Iterable[str], session_id: str) -> ProviderT_co:
        """A provider for ``paths``, which mirror the session's own below ``folder``."""
        kind, root = type(self.provider), folder + self.provider.root
        copy = kind(root, session_id if self.provider.is_standalone else None)
        copy.refresh(time.monotonic(), session_id)
        return copy if session_id in copy.files else standalone_among(kind, paths, session_id)

    def check_movable(self) -> None:
        """Raises if no session of this agent can be moved."""

    def relocate(self, session_id: str, move: Relocation, root: str) -> list[OutputFile]:
        """The session in another directory, for the agent's folder ``root``. Transcripts first."""
        paths, new_id = self.files_of(session_id), move.id_for(session_id)
        if self.provider.sidecar_details(session_id).cwd or not paths[0].endswith(".jsonl"):
            raise InvalidArgument(
                f"{self.provider.title} keeps more of a session than its transcript, so "
                f"ccwatch cannot move it. {next_steps.RESTORE(session_id)}"
            )
        return [
            OutputFile(
                self.destination(path, session_id, move, root),
                rewrite_lines(lines_of(path), move, {session_id: new_id})
                if path.endswith((".jsonl", ".meta.json"))
                else chunks_of(path),
            )
            for path in paths
        ]

    def destination(self, path: str, session_id: str, move: Relocation, root: str) -> str:
        if self.provider.is_standalone:
            raise InvalidArgument(
                "That transcript does not lie in a folder of an agent that ccwatch can export to. "
                f"{next_steps.RESTORE(session_id)}"
            )
        within = os.path.relpath(path, self.provider.root)
        return os.path.join(root, within.replace(session_id, move.id_for(session_id)))

    def touched_by(self, call: ToolCall) -> Iterator[str]:
        """The files that a call writes, as far as it names them."""
        fields = call.input if isinstance(call.input, dict) else {"": call.input}
        if _WRITING_TOOL.search(call.name):
            yield from (path for key in _PATH_FIELDS if isinstance(path := fields.get(key), str))
        else:
            fields = {"": call.summary}
        for key, text in fields.items():
            if isinstance(text, str) and key in ("", "input", "patch", "patchText"):
                yield from (path.strip() for path in _PATCHED.findall(text))


def standalone_among(
    kind: type[ProviderT_co], paths: Iterable[str], session_id: str
) -> ProviderT_co:
    """A provider for the first of those saved files that has this agent's format."""
    for path in paths:
        if kind.standalone_id_of(path) is not None:
            copy = kind(path, session_id)
            copy.refresh(time.monotonic(), session_id)
            return copy
    raise Unavailable(
        f"The library has no readable transcript of session {session_id}. "
        "Save it again if the agent still has it, or delete the bookmark."
    )


def files_below(folder: str) -> list[str]:
    """Links are left out, since they may lead anywhere."""
    paths = (os.path.join(top, name) for top, _, names in os.walk(folder) for name in names)
    found = (path for path in paths if not is_litter(path))
    return sorted(path for path in found if os.path.isfile(path) and not os.path.islink(path))


def chunks_of(path: str, *, inflate: bool = False) -> Iterator[bytes]:
    """As much as the file held when it was opened."""
    with closing(open_blob(path) if inflate else Blob(path)) as blob:
        for start in range(0, blob.size, step := 1 << 20):
            yield blob.read(start, min(step, blob.size - start))


def lines_of(path: str, limit: int | None = None) -> Iterator[bytes]:
    with closing(open_blob(path)) as blob:
        end = blob.size if limit is None else min(limit, blob.size)
        for line in lines_between(blob, 0, end, closed=True):
            yield line.data or blob.read(line.start, line.end - line.start)
