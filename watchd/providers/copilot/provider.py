"""Where Copilot keeps its sessions."""

import os
import re
import time
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial

from msgspec.structs import replace

from watchd.model import Condition, Details
from watchd.providers.base import Provider
from watchd.providers.copilot import workspace
from watchd.providers.copilot.decoder import CopilotDecoder, SubagentDecoder
from watchd.providers.copilot.delivery import CopilotDelivery
from watchd.providers.copilot.liveness import LOCK_NAME, CopilotLiveness
from watchd.providers.copilot.permissions import CopilotPermissions
from watchd.providers.copilot.subagents import PREFIX, UUID, Subagents
from watchd.providers.copilot.workspace import SESSIONS
from watchd.providers.kit import file_provider
from watchd.providers.kit.decoding import with_sidecar
from watchd.providers.kit.json_fields import string_at
from watchd.providers.kit.readers.jsonl import JsonlReader
from watchd.providers.parts.files import SessionFiles, files_below
from watchd.providers.parts.resuming import Resuming, Unresumable
from watchd.providers.parts.waiting import Waiting
from watchd.providers.reading import Reader, SizeAndTime
from watchd.tail.blobs import is_database
from watchd.tail.chain import Part

_JOURNALS = ("-wal", "-shm", "-journal")
_EVENTS = "events.jsonl"
_LAYOUT = re.compile(rf"(.+)/{SESSIONS}/(?:([^/]+)/events|([0-9a-f-]{{36}}))\.jsonl")


class CopilotFiles(SessionFiles[Provider]):
    """A session is its folder."""

    def companions(self, session_id: str) -> Iterator[str]:
        """Not its locks, nor a database, of which a plain copy may be torn.

        A subagent's transcript is its parent's, which needs the rest to be whole again.
        """
        owner = self.provider.sidecar_details(session_id).parent_id or session_id
        for path in files_below(os.path.join(self.provider.root, SESSIONS, owner)):
            is_lock = LOCK_NAME.fullmatch(os.path.basename(path))
            if not (is_lock or path.endswith(_JOURNALS) or is_database(path)):
                yield path


class Copilot(file_provider.FileProvider):
    """The provider for Copilot CLI. A session is ``session-state/ID/events.jsonl``."""

    name = "copilot"
    title = "Copilot CLI"
    transcript_folders = (SESSIONS,)
    depth = 1
    decoder = CopilotDecoder
    files_kind = CopilotFiles

    def __init__(self, root: str, standalone_id: str | None = None) -> None:
        if standalone_id and standalone_id.startswith(PREFIX):  # The file is its parent's.
            with suppress(OSError):
                standalone_id = self.standalone_id_of(root) or standalone_id
        super().__init__(root, standalone_id)
        self.subagents = Subagents()
        self.liveness = liveness = CopilotLiveness(self, self.subagents)
        self.delivery = CopilotDelivery(liveness)
        self.permissions = CopilotPermissions(liveness)
        self.indexing = _CopilotIndexing(self)
        self.waiting = _CopilotWaiting(self)
        self.resuming = _CopilotResuming(self)

    @classmethod
    def owner_of(cls, path: str) -> tuple[str, str] | None:
        found = _LAYOUT.fullmatch(path)
        return (found[1], found[2] or found[3]) if found else None

    @classmethod
    def standalone_id_of(cls, path: str) -> str | None:
        event = file_provider.first_object(path)
        is_start = event.get("type") == "session.start"
        return (string_at(event, "data", "sessionId") or None) if is_start else None

    def refresh(self, as_of: float, session_id: str | None = None) -> None:
        super().refresh(as_of)
        if session_id and session_id.startswith(PREFIX):
            known = self.subagents.known.get(session_id)
            self.subagents.refresh(super().files, known and known.parent_id)

    def refresh_all(self, as_of: float) -> None:
        self.refresh(as_of, PREFIX)

    def refresh_listing(self, as_of: float) -> None:
        self.refresh(as_of)

    @property
    def files(self) -> Mapping[str, tuple[str, ...]]:
        return file_provider.merge_listings(self.subagents.files, super().files)

    def embedded_subagents(self, session_id: str) -> Collection[str]:
        self.subagents.refresh(super().files, session_id)
        return self.subagents.ever_of(session_id)

    def ids_starting(self, prefix: str, as_of: float) -> list[str]:
        """Copilot itself shows a subagent's id without our prefix."""
        found = super().ids_starting(prefix, as_of)
        if not found and UUID.fullmatch(prefix):
            return super().ids_starting(PREFIX + prefix, as_of)
        return found

    def reader(self, session_id: str) -> Reader:
        if not session_id.startswith(PREFIX):
            return super().reader(session_id)
        if session_id not in self.subagents.known:
            self.refresh(time.monotonic(), session_id)
        known = self.subagents.known.get(session_id)
        key = known.key if known else session_id.removeprefix(PREFIX)
        return JsonlReader(
            partial(SubagentDecoder, key, is_awaited=known is not None and known.is_awaited),
            partial(self._parts_of_subagent, session_id),
            partial(self.sidecar_details, session_id),
            partial(self._stretch_of, session_id),
        )

    def _parts_of_subagent(self, session_id: str) -> Sequence[Part]:
        """Every read begins with this, and so finds how far the subagent has got."""
        if known := self.subagents.known.get(session_id):
            self.subagents.refresh(super().files, known.parent_id)
        parts = self.existing_parts(session_id)
        self.subagents.check_searched(session_id)
        return parts

    def _stretch_of(self, session_id: str) -> tuple[int, int]:
        known = self.subagents.known.get(session_id)
        return (known.start, known.extent.size) if known else (0, 0)

    def written_at(self, session_id: str) -> float:
        subagent = self.subagents.known.get(session_id)
        return subagent.extent.written_at if subagent else super().written_at(session_id)

    def sessions_affected_by(self, path: str) -> Collection[str] | None:
        folder, name = os.path.split(path)
        is_sidecar = name == workspace.FILE or LOCK_NAME.fullmatch(name)
        return super().sessions_affected_by(os.path.join(folder, _EVENTS) if is_sidecar else path)

    def extent(self, session_id: str) -> SizeAndTime:
        if subagent := self.subagents.known.get(session_id):
            return subagent.extent
        extent = super().extent(session_id)
        titled_at = file_provider.newest_write(self._workspaces(session_id))
        return extent._replace(written_at=max(extent.written_at, titled_at))

    def sidecar_details(self, session_id: str) -> Details:
        details = next(map(workspace.details_in, self._workspaces(session_id)), Details())
        if subagent := self.subagents.known.get(session_id):
            return with_sidecar(replace(details, title=None, name=None), subagent.details)
        return details

    def _workspaces(self, session_id: str) -> list[str]:
        places = map(os.path.split, self.files.get(session_id, ()))
        return [os.path.join(folder, workspace.FILE) for folder, name in places if name == _EVENTS]


class _CopilotIndexing(file_provider.FileIndexing):
    deletes_rewound_turns = True
    memory_in_root = "copilot-instructions.md", "instructions/*.md", "instructions/*/*.md"
    memory_in_directory = "AGENTS.md", *(f".github/{each}" for each in memory_in_root)


class _CopilotWaiting(Waiting[Copilot]):
    def caveats(self, session_id: str, conditions: Collection[Condition]) -> Iterable[str]:
        if Condition.STALLED in conditions and session_id in self.provider.subagents.known:
            yield "it shares its parent's file, so `stalled` fires only once all in it are silent"


class _CopilotResuming(Resuming[Copilot]):
    prompt_flag = "--interactive"

    def command(self, session_id: str, *, fork: bool = False) -> Sequence[str]:
        if fork:
            raise Unresumable(
                "Copilot CLI has no flag to fork. Resume the session, and type /fork."
            )
        return "copilot", f"--resume={session_id}"
