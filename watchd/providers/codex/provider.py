"""Where Codex keeps its threads."""

import os
import re
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from zlib import crc32

from watchd.model import Details, ToolCall
from watchd.providers.codex import calls, records
from watchd.providers.codex.decoder import CodexDecoder
from watchd.providers.codex.export import CodexFiles
from watchd.providers.codex.live.liveness import CodexLiveness
from watchd.providers.codex.live.permissions import CodexPermissions
from watchd.providers.codex.live.queue import CodexDelivery
from watchd.providers.diffs import Edit
from watchd.providers.kit.decoding import dig, text_of
from watchd.providers.kit.file_provider import FileIndexing, FileProvider, leading_records
from watchd.providers.parts.resuming import Resuming
from watchd.providers.parts.waiting import Waiting
from watchd.tail.catalog import Catalog
from watchd.tail.chain import Part
from watchd.tail.records import embedded_json
from watchd.util.stat_key import stat_key

_ROLLOUT = re.compile(rf"rollout-(.*?)-?({records.UUID})(?:_([^.]+))?\.jsonl(?:\.zst)?")
_LAYOUT = re.compile(r"(.+)/(?:sessions(?:/[0-9]+){0,3}|archived_sessions)/([^/]+)")


class Codex(FileProvider):
    """The provider for Codex. A session is a thread, in one or more rollout files."""

    name = "codex"
    title = "Codex"
    transcript_folders = ("sessions", "archived_sessions")
    depth = 3
    sandbox_setting = (
        'add "{folder}" to writable_roots under [sandbox_workspace_write] in Codex\'s config.toml'
    )
    decoder = CodexDecoder
    files_kind = CodexFiles

    def __init__(self, root: str, standalone_id: str | None = None) -> None:
        super().__init__(root, standalone_id)
        self.liveness = CodexLiveness(self)
        self.delivery = CodexDelivery(self)
        self.permissions = CodexPermissions(self)
        self.indexing = _CodexIndexing(self)
        self.waiting = _CodexWaiting(self)
        self.resuming = _CodexResuming(self)

    def _new_catalog(self) -> Catalog:
        return self._catalog_by(_thread_id)

    @classmethod
    def owner_of(cls, path: str) -> tuple[str, str] | None:
        found = _LAYOUT.fullmatch(path)
        return (found[1], thread_id) if found and (thread_id := _thread_id(found[2])) else None

    @classmethod
    def standalone_id_of(cls, path: str) -> str | None:
        for record in leading_records(path, records.parse, 1):
            if record.type == "session_meta" and isinstance(thread_id := record.payload.id, str):
                return thread_id
        return None

    def parts_of(self, paths: tuple[str, ...]) -> Sequence[Part]:
        if self.is_standalone:
            return super().parts_of(paths)
        copies, order = defaultdict(list), {}
        for path in paths:
            if named := _ROLLOUT.fullmatch(os.path.basename(path)):
                rollout = named[3] or ""
                copies[rollout].append(path)
                # A version 7 id begins with its time in UTC. The time in a name is local.
                order[rollout] = bool(rollout), rollout if rollout[14:15] == "7" else named[1]
        in_order = sorted(copies, key=order.__getitem__)
        return [Part(crc32(rollout.encode()), tuple(copies[rollout])) for rollout in in_order]

    def ids_named(self, name: str, as_of: float) -> list[str]:
        self.refresh(as_of)
        names = self.indexing.names()
        return [key for key, given in names.items() if given == name and key in self.files]

    def sidecar_details(self, session_id: str) -> Details:
        return Details(name=self.indexing.names().get(session_id))


class _CodexIndexing(FileIndexing):
    memory_in_root = "AGENTS.md", "AGENTS.override.md", "memory/*.md", "memories/*.md"
    memory_in_directory = "AGENTS.md", "AGENTS.override.md", "memory/*.md"

    def edits_in(self, call: ToolCall) -> list[Edit]:
        script = calls.script_of(call)
        return calls.patches_in_script(script) if script else super().edits_in(call)

    def names(self) -> Mapping[str, str]:
        index = os.path.join(self.provider.root, "session_index.jsonl")
        with suppress(OSError):
            return _names_in(index, stat_key(os.stat(index)))
        return {}


class _CodexWaiting(Waiting[Codex]):
    def subagents_wrote_at(self, session_id: str, jobs: Collection[str]) -> float:
        return max(map(self.provider.written_at, jobs), default=0.0)


class _CodexResuming(Resuming[Codex]):
    prompt_flag = "--"
    root_variable = "CODEX_HOME"

    def command(self, session_id: str, *, fork: bool = False) -> Sequence[str]:
        return "codex", "fork" if fork else "resume", session_id


@lru_cache(maxsize=8)
def _names_in(index: str, _version: object) -> Mapping[str, str]:
    with open(index, encoding="utf-8-sig", errors="replace") as lines:
        entries = map(embedded_json, lines)
        return {str(dig(each, "id")): text_of(dig(each, "thread_name")) for each in entries}


def _thread_id(path: str) -> str | None:
    named = _ROLLOUT.fullmatch(os.path.basename(path))
    return named[2] if named else None
