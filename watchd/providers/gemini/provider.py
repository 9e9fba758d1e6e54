"""Where Gemini CLI keeps its sessions, and which directory each is for."""

import os
import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from functools import partial
from hashlib import sha256
from pathlib import Path

from watchd import next_steps
from watchd.agents import GEMINI_SANDBOX_ROOT, Agent
from watchd.model import END_CONDITIONS, Caller, Condition, Details
from watchd.providers.base import Provider
from watchd.providers.gemini import documents, records
from watchd.providers.gemini.decoder import GeminiDecoder
from watchd.providers.gemini.delivery import GeminiDelivery
from watchd.providers.gemini.liveness import GeminiLiveness
from watchd.providers.gemini.permissions import GeminiPermissions
from watchd.providers.kit.decoding import parse_object
from watchd.providers.kit.file_provider import FileIndexing, json_in, leading_records, text_in
from watchd.providers.kit.id_in_header import HeaderProvider
from watchd.providers.kit.json_fields import object_at
from watchd.providers.kit.readers.snapshots import Snapshot
from watchd.providers.parts.files import SessionFiles, files_below
from watchd.providers.parts.resuming import Resuming, Unresumable
from watchd.providers.parts.waiting import Waiting
from watchd.providers.reading import Reader, SizeAndTime
from watchd.util.wire import Json

_LAYOUT = re.compile(
    r"(?P<project>(?P<root>.+)/tmp/[^/]+)/chats/(?:session-|(?P<parent>[^/]+)/)[^/]+\.jsonl?"
)
_FOLDER = re.compile(r"[^/]+(?:/chats(?:/[^/]+)?)?")
_SESSION_ID = re.compile(rb'"sessionId"\s*:\s*"([\w.-]+)"')
_HEADER = re.compile(rb'(?:\xef\xbb\xbf)?\s*\{[^{\[]*?"projectHash"\s*:')
_HEAD_BYTES = 4096
_ID_WITHIN_BYTES = 200
_PROJECT_ROOT = ".project_root"
_NO_MARK = (
    "this version of Gemini CLI marks no end of a turn, and writes a tool call only once it has "
    "run. So a turn ends 60 s after its last reply, and a slower tool or approval looks like an "
    "end. `--mint-phrase` is prompt and certain"
)
_MAY_BE_LATE = (
    "an old version of Gemini CLI may have written this, in which a reply before a tool call "
    "looks like the end of a turn. `--mint-phrase` is certain"
)


class GeminiFiles(SessionFiles[Provider]):
    """A session is its transcript, its subagents' folder, and the file that names its project."""

    def companions(self, session_id: str) -> Iterator[str]:
        for path in self.provider.files[session_id]:
            project, is_in_layout, _ = path.rpartition("/chats/")
            if is_in_layout:
                yield from files_below(f"{project}/chats/{session_id}")
                yield from filter(os.path.isfile, [f"{project}/{_PROJECT_ROOT}"])


class Gemini(HeaderProvider):
    """The provider for Gemini CLI. A session is a log, or in old versions a JSON document."""

    name = "gemini"
    title = "Gemini CLI"
    transcript_folders = ("tmp",)
    depth = 3
    decoder = GeminiDecoder
    files_kind = GeminiFiles

    def __init__(self, root: str, standalone_id: str | None = None) -> None:
        super().__init__(root, standalone_id)
        self.liveness = liveness = GeminiLiveness(self)
        self.delivery = GeminiDelivery(self.title, root)
        self.permissions = GeminiPermissions(liveness)
        self.indexing = _GeminiIndexing(self)
        self.waiting = _GeminiWaiting(self)
        self.resuming = _GeminiResuming(self)

    @classmethod
    def roots_in_env(cls, caller: Caller, agent: Agent) -> Iterator[str]:
        for root in super().roots_in_env(caller, agent):
            yield root
            if os.path.isdir(other := os.path.join(os.path.dirname(root), GEMINI_SANDBOX_ROOT)):
                yield other

    @classmethod
    def id_in(cls, path: str) -> str | None:
        head = _head_of(path)
        if found := _SESSION_ID.search(head):
            return found[1].decode()
        # Under its file's name, one with a ruined header can still be read, or be reported.
        is_ruined = len(head) > _ID_WITHIN_BYTES or (path.endswith(".jsonl") and b"\n" in head)
        return Path(path).stem if is_ruined else None

    def may_hold(self, path: str) -> bool:
        return _LAYOUT.fullmatch(path) is not None

    def enters(self, folder: str) -> bool:
        return _FOLDER.fullmatch(folder.removeprefix(f"{self.root}/tmp/")) is not None

    @classmethod
    def owner_of(cls, path: str) -> tuple[str, str] | None:
        with suppress(OSError):
            if (found := _LAYOUT.fullmatch(path)) and (session_id := cls.standalone_id_of(path)):
                return found["root"], session_id
        return None

    @classmethod
    def standalone_id_of(cls, path: str) -> str | None:
        """Only of a file that begins with a header, and not with a message that names both."""
        head = _head_of(path)
        header = head if path.endswith(documents.SUFFIX) else head.partition(b"\n")[0]
        found = _SESSION_ID.search(header)
        return found[1].decode() if found and _HEADER.match(header) else None

    def reader(self, session_id: str) -> Reader:
        sidecar = partial(self.sidecar_details, session_id)
        if self._documents(session_id):
            source = partial(self._snapshot_of, session_id)
            return documents.DocumentReader(GeminiDecoder, source, sidecar)
        parts = partial(self.existing_parts, session_id)
        return documents.LogReader(GeminiDecoder, parts, sidecar)

    def _snapshot_of(self, session_id: str) -> Snapshot[Json]:
        paths = self._existing_paths(session_id)
        twins = (f"{path}l" for path in self._documents(session_id))  # It may not be listed yet.
        return documents.snapshot_of(sorted({*paths, *filter(os.path.exists, twins)}))

    def _documents(self, session_id: str) -> list[str]:
        return [path for path in self.files.get(session_id, ()) if path.endswith(documents.SUFFIX)]

    def place_of(self, session_id: str) -> re.Match[str] | None:
        return next(map(_LAYOUT.fullmatch, self.files.get(session_id, ())), None)

    def extent(self, session_id: str) -> SizeAndTime:
        """The project's root is left out: it is written first, and all its sessions share it."""
        is_log = not self._documents(session_id)
        return super().extent(session_id)._replace(seekable=is_log, is_rewritten=not is_log)

    def sidecar_details(self, session_id: str) -> Details:
        paths, title = self.files.get(session_id, ()), None
        if paths and paths[-1].endswith(documents.SUFFIX):
            with suppress(OSError):
                title = documents.title_in(paths[-1])
        if (place := self.place_of(session_id)) is None:
            return Details(title=title)
        cwd = _directory_of(place["root"], place["project"])
        return Details(title=title, cwd=cwd, parent_id=place["parent"])


class _GeminiIndexing(FileIndexing):
    memory_in_root = "GEMINI.md", "tmp/*/memory/*.md"
    memory_in_directory = "GEMINI.md", ".gemini/GEMINI.md"


class _GeminiWaiting(Waiting[Gemini]):
    def caveats(self, session_id: str, conditions: Collection[Condition]) -> Iterator[str]:
        paths, place = self.provider.files.get(session_id, ()), self.provider.place_of(session_id)
        if not paths or not END_CONDITIONS.intersection(conditions):
            return
        if paths[-1].endswith(documents.SUFFIX):
            yield _NO_MARK
        elif not (place and place["parent"]):
            with suppress(OSError):
                for second in leading_records(paths[-1], parse_object, 2)[1:]:
                    if "messages" in object_at(second, "$set"):
                        yield _NO_MARK
                    elif not records.is_context(second):
                        yield _MAY_BE_LATE


class _GeminiResuming(Resuming[Gemini]):
    prompt_flag = "--prompt-interactive"

    def command(self, session_id: str, *, fork: bool = False) -> Sequence[str]:
        if (place := self.provider.place_of(session_id)) and place["parent"]:
            raise Unresumable(f"A subagent cannot be resumed. Resume {place['parent']} instead.")
        if fork:
            raise Unresumable(f"Gemini CLI cannot fork a session. {next_steps.NO_FORK()}")
        return "gemini", "--resume", session_id


def _head_of(path: str) -> bytes:
    with open(path, "rb") as file:
        return file.read(_HEAD_BYTES)


def _directory_of(root: str, project: str) -> str | None:
    if named := text_in(os.path.join(project, _PROJECT_ROOT)).strip():
        return named
    for directory, name in object_at(json_in(f"{root}/projects.json"), "projects").items():
        if os.path.basename(project) in (name, sha256(directory.encode()).hexdigest()):
            return directory
    return None
