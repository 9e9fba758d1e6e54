"""Where Cursor keeps its chats, and what is known of them beside their messages."""

import os
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import closing
from typing import ClassVar

from watchd import next_steps
from watchd.agents import Agent
from watchd.model import END_CONDITIONS, Caller, Condition, Details
from watchd.providers.base import Provider
from watchd.providers.cursor import slugs
from watchd.providers.cursor.chat import ChatRecord
from watchd.providers.cursor.database import ChatDatabase, ChatHead, head_of
from watchd.providers.cursor.decoder import CursorDecoder, CursorReader
from watchd.providers.cursor.repeats import is_mark
from watchd.providers.cursor.transcripts import JsonlTranscript, PlainTranscript
from watchd.providers.kit.file_provider import decode_text, first_object, json_in, newest_write
from watchd.providers.kit.json_fields import object_at, string_at
from watchd.providers.kit.mirrored.copies import DATABASE_SUFFIX, Copy
from watchd.providers.kit.mirrored.provider import MirroredIndexing, MirroredProvider
from watchd.providers.parts.files import SessionFiles
from watchd.providers.parts.resuming import Resuming, Unresumable
from watchd.providers.parts.waiting import Waiting
from watchd.tail.blobs import COMPRESSED_SUFFIX, is_database, open_blob
from watchd.util.stat_key import key_at
from watchd.util.wire import Json

_TRANSCRIPT = re.compile(
    r"(?P<project>(?P<root>.+)/projects/[^/]+)/agent-transcripts/"
    r"(?:(?P<parent>[^/]+)/subagents/|(?P<folder>[^/]+)/)?(?P<id>[^/.]+)\.(?:jsonl|txt)"
)
_CHAT = re.compile(
    r"(?P<root>.+)/chats/[^/]+/(?P<id>[^/]+)/(?P<file>store\.db(?:-wal)?|meta\.json)"
)
_PLAIN_START = re.compile(r"\s*user:\s*\n\s*<\w+>")
_UNTITLED = "New Agent"


class CursorFiles(SessionFiles[Provider]):
    """A chat is its own copies and its subagents' transcripts, to any depth."""

    def companions(self, session_id: str) -> Iterator[str]:
        family = [session_id]
        for parent in family:
            for other, paths in self.provider.files.items():
                own = [path for path in paths if f"/{parent}/subagents/" in path]
                if own and other not in family:
                    family.append(other)
                    yield from own


class Cursor(MirroredProvider):
    """The provider for Cursor. A chat has transcripts, a database, or both."""

    name = "cursor"
    title = "Cursor"
    transcript_folders = ("projects", "chats")
    depths: ClassVar = {"projects": 4, "chats": 2}
    decoder = CursorDecoder
    files_kind = CursorFiles
    reader_kind = CursorReader
    rounding_seconds = 60.0

    def __init__(self, root: str, standalone_id: str | None = None) -> None:
        super().__init__(root, standalone_id)
        self._directories: dict[str, str] = {}
        self.indexing = _CursorIndexing(self)
        self.waiting = _CursorWaiting(self)
        self.resuming = _CursorResuming(self)

    @classmethod
    def roots_in_env(cls, caller: Caller, agent: Agent) -> Iterable[str]:
        """Transcripts and chats can be moved apart. A transcript marks ends, so it goes first."""
        usual = os.path.join(caller.home, agent.default_root)
        is_moved = caller.env.get("CURSOR_HOME") or caller.env.get("CURSOR_DATA_DIR")
        first = [usual] if not is_moved and os.path.isdir(usual) else []
        return [*first, *super().roots_in_env(caller, agent)]

    def enters(self, folder: str) -> bool:
        match folder.removeprefix(f"{self.root}/").split("/"):
            case ["projects", _, name]:
                return name == "agent-transcripts"
            case ["projects", _, _, _, name]:
                return name == "subagents"
        return True

    @classmethod
    def owner_of(cls, path: str) -> tuple[str, str] | None:
        if (found := _TRANSCRIPT.fullmatch(path)) and found["folder"] in (None, found["id"]):
            return found["root"], found["id"]
        found = _CHAT.fullmatch(path)
        return (found["root"], found["id"]) if found and found["file"] == "store.db" else None

    @classmethod
    def standalone_id_of(cls, path: str) -> str | None:
        stem, kind = os.path.basename(path).partition(".")[0] or None, _kind_of(path)
        if kind is ChatDatabase:
            meta = head_of(path).meta if is_database(path) else {}
            return (string_at(meta, "agentId") or None) if "latestRootBlobId" in meta else None
        if kind is PlainTranscript:
            with closing(open_blob(path)) as blob:
                return stem if _PLAIN_START.match(decode_text(blob.read(0, 256))) else None
        return stem if _is_transcript_line(first_object(path)) else None

    def sessions_affected_by(self, path: str) -> Collection[str] | None:
        found = _CHAT.fullmatch(path)
        return {found["id"]} if found else super().sessions_affected_by(path)

    def _open(self, path: str) -> Copy[ChatRecord]:
        return _kind_of(path)(path)

    def _rank(self, path: str) -> tuple[int, int]:
        """Of two copies of one kind, the shorter is a stub or an old one."""
        size = status.size if (status := key_at(path)) else 0
        return (JsonlTranscript, ChatDatabase, PlainTranscript).index(_kind_of(path)), -size

    def sidecar_details(self, session_id: str) -> Details:
        database, listed = self.database_of(session_id), self._meta_of(session_id)
        head = head_of(database) if database else ChatHead({}, None)
        titles = string_at(listed, "title"), string_at(head.meta, "name")
        return Details(
            title=next((each for each in titles if each and each != _UNTITLED), None),
            cwd=string_at(listed, "cwd") or head.directory or self._by_project(session_id),
            model=string_at(head.meta, "lastUsedModel") or None,
            parent_id=self.parent_of(session_id),
        )

    def _meta_of(self, session_id: str) -> Json:
        path = self._meta_file(session_id)
        return object_at(json_in(path)) if path else {}

    def _meta_file(self, session_id: str) -> str | None:
        database = self.database_of(session_id)
        return database and f"{os.path.dirname(database)}/meta.json"

    def _transcripts(self, session_id: str) -> Iterator[re.Match[str]]:
        return filter(None, map(_TRANSCRIPT.fullmatch, self.files.get(session_id, ())))

    def parent_of(self, session_id: str) -> str | None:
        return next(filter(None, (each["parent"] for each in self._transcripts(session_id))), None)

    def _by_project(self, session_id: str) -> str | None:
        for transcript in self._transcripts(session_id):
            project = transcript["project"]
            known = string_at(self._meta_of(transcript["parent"] or ""), "cwd")
            if known := known or self._directories.get(project, ""):
                return known
            if directory := slugs.directory_of(project):
                return self._directories.setdefault(project, directory)
        return None

    def _side_version(self, session_id: str) -> object:
        path = self._meta_file(session_id)
        return path and newest_write([path])

    def _own_folders(self, session_id: str) -> Iterable[str]:
        folders = map(os.path.dirname, self.files.get(session_id, ()))
        return (each for each in folders if os.path.basename(each) == session_id)


class _CursorIndexing(MirroredIndexing):
    has_ids_from_text = True
    memory_in_root = "rules/*.mdc", "rules/*.md", "rules/*/*.mdc", "rules/*/*.md"
    memory_in_directory = "AGENTS.md", ".cursorrules", *(f".cursor/{x}" for x in memory_in_root)


class _CursorWaiting(Waiting[Cursor]):
    def subagents_wrote_at(self, session_id: str, jobs: Collection[str]) -> float:
        folder = f"/{session_id}/subagents/"
        return newest_write(
            x for paths in self.provider.files.values() for x in paths if folder in x
        )

    def caveats(self, session_id: str, conditions: Collection[Condition]) -> Iterable[str]:
        if END_CONDITIONS.isdisjoint(conditions):
            return
        if JsonlTranscript not in map(_kind_of, self.provider.files.get(session_id, ())):
            yield (
                "Cursor has no transcript of it that marks a turn's end, so a turn ends after 60 s "
                "of silence on a final reply, and a failure shows only at the next prompt. "
                "A `--phrase` is quicker"
            )


class _CursorResuming(Resuming[Cursor]):
    def command(self, session_id: str, *, fork: bool = False) -> Sequence[str]:
        if parent := self.provider.parent_of(session_id):
            raise Unresumable(f"This is a subagent's session. Resume its parent, {parent}.")
        if not self.provider.database_of(session_id):
            raise Unresumable("Cursor's CLI does not have this chat. Open it in the editor.")
        if fork:
            raise Unresumable(f"Cursor's CLI has no flag that forks a chat. {next_steps.NO_FORK()}")
        return "cursor-agent", f"--resume={session_id}"


def _kind_of(path: str) -> type[Copy[ChatRecord]]:
    if path.endswith(DATABASE_SUFFIX):
        return ChatDatabase
    is_plain = path.removesuffix(COMPRESSED_SUFFIX).endswith(".txt")
    return PlainTranscript if is_plain else JsonlTranscript


def _is_transcript_line(line: Json) -> bool:
    if is_mark(line):
        return "status" in line and line.keys() <= {"type", "status", "error"}
    return line.keys() == {"role", "message"} and "content" in object_at(line, "message")
