"""Finding subagents, whose events lie among their parent's."""

import re
import threading
from collections.abc import Collection, Mapping
from contextlib import closing
from typing import NamedTuple
from uuid import NAMESPACE_URL, uuid5

from watchd.model import Details
from watchd.providers.copilot import records
from watchd.providers.kit.decoding import ObjectDecoder, parse_object
from watchd.providers.kit.json_fields import object_at, string_at
from watchd.providers.reading import SizeAndTime
from watchd.tail.blobs import Blob, open_blob
from watchd.tail.lines import Line, lines_between
from watchd.tail.records import records_in
from watchd.util.wire import Json

#: Finding one means reading every transcript, so its id must say that it is one.
PREFIX = "agent-"
UUID = re.compile("[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_WORDS = "agentId", "parentToolCallId", "subagent.", "session.start", *records.CONCERN_SUBAGENTS
_MARKS = tuple(f'"{each}'.encode() for each in _WORDS)
_CHECKED_BYTES = 256


class Subagent(NamedTuple):
    """A subagent, and the stretch of its parent's file in which its events lie."""

    parent_id: str
    #: What its events carry.
    key: str
    details: Details
    #: The main agent waits for it, so an interrupt of that is its end too.
    is_awaited: bool
    #: Where its first event begins.
    start: int
    #: Up to the last event that concerns it, so that the rest neither changes it nor is read.
    extent: SizeAndTime = SizeAndTime(0, 0.0)


class _Scan:
    """How far one transcript has been searched, and what was found in it."""

    def __init__(self, parent_id: str) -> None:
        self.found: dict[str, Subagent] = {}
        self._parent_id = parent_id
        self._copies = records.CopiedEvents()
        self._cwd: str | None = None
        self._open: set[str] = set()
        self._offset = 0
        self._last_bytes = b""

    def fits(self, blob: Blob) -> bool:
        return self._bytes_before(blob) == self._last_bytes

    def catch_up(self, blob: Blob) -> None:
        for line in lines_between(blob, self._offset, blob.size):
            if line.data and any(map(line.data.__contains__, _MARKS)):
                for record in records_in([line], parse_object):
                    self._note(record.value or {}, line)
            self._offset = line.end
        self._last_bytes = self._bytes_before(blob)

    def _bytes_before(self, blob: Blob) -> bytes:
        length = min(self._offset, _CHECKED_BYTES)
        return blob.read(self._offset - length, length)

    def _note(self, event: Json, line: Line) -> None:
        at, kind = ObjectDecoder.time_of(event), string_at(event, "type")
        if self._copies.include(event, at):
            return
        if kind in ("session.start", "session.resume"):
            self._cwd = string_at(event, "data", "context", "cwd") or self._cwd
        touched = set(self._open) if kind in records.CONCERN_SUBAGENTS else set()
        if key := records.subagent_in(event):
            touched.add(session_id := self._register(key, object_at(event, "data"), line))
            self._open.add(session_id)
            if kind in records.SUBAGENT_ENDS:
                self._open.remove(session_id)
        elif kind == "session.shutdown":
            self._open.clear()
        for each in touched:
            self.found[each] = self.found[each]._replace(extent=SizeAndTime(line.end, at or 0.0))

    def _register(self, key: str, data: Json, line: Line) -> str:
        # Other keys than UUIDs are unique only within a session.
        unique = key if UUID.fullmatch(key) else uuid5(NAMESPACE_URL, ascii((self._parent_id, key)))
        if (session_id := f"{PREFIX}{unique}") not in self.found:
            title = string_at(data, "agentDescription") or None
            call_id = string_at(data, "toolCallId") or string_at(data, "parentToolCallId") or None
            details = Details(title, cwd=self._cwd, parent_id=self._parent_id, started_by=call_id)
            is_awaited = data.get("executionMode") != "background" and not data.get("parentId")
            self.found[session_id] = Subagent(self._parent_id, key, details, is_awaited, line.start)
        return session_id


class Subagents:
    """Each transcript is read once, and from then on only as far as it has grown."""

    def __init__(self) -> None:
        # These two are replaced, never changed, so any thread may read them.
        self.known: Mapping[str, Subagent] = {}
        self.files: Mapping[str, tuple[str, ...]] = {}
        self._scans: dict[str, _Scan] = {}
        self._parent_files: object = None
        self._ever: dict[str, set[str]] = {}
        #: Why each transcript could not be searched, the last time that was tried.
        self._errors: dict[str, OSError] = {}
        self._guard = threading.Lock()

    def ever_of(self, parent_id: str) -> Collection[str]:
        """With those that a rewind or a deletion has removed."""
        with self._guard:
            return tuple(self._ever.get(parent_id, ()))

    def check_searched(self, session_id: str) -> None:
        """Raises OSError if it, or more of it, may lie in a transcript that could not be read."""
        with self._guard:
            subagent = self.known.get(session_id)
            for parent_id, error in self._errors.items():
                if subagent is None or subagent.parent_id == parent_id:
                    raise error

    def refresh(self, files: Mapping[str, tuple[str, ...]], only: str | None = None) -> None:
        """``files`` are those of the sessions that may be parents."""
        with self._guard:
            parents = [only] if only else sorted({*files, *self._scans, *self._errors})
            changed = [each for each in parents if self._search(each, files.get(each, ()))]
            if changed or files is not self._parent_files:
                self._parent_files = files
                scans = (scan for parent_id, scan in self._scans.items() if parent_id in files)
                self.known = {key: each for scan in scans for key, each in scan.found.items()}
                self.files = {key: files[each.parent_id] for key, each in self.known.items()}

    def _search(self, parent_id: str, paths: tuple[str, ...]) -> bool:
        """Whether its subagents have changed."""
        scan = self._scans.get(parent_id) or _Scan(parent_id)
        before = dict(scan.found)
        self._errors.pop(parent_id, None)
        if not paths:
            self._scans.pop(parent_id, None)
            return bool(before)
        try:
            with closing(open_blob(paths[-1])) as blob:
                scan = self._scans[parent_id] = scan if scan.fits(blob) else _Scan(parent_id)
                scan.catch_up(blob)
        except FileNotFoundError:  # The next listing says where it has gone.
            pass
        except OSError as error:
            self._errors[parent_id] = error
        if scan.found:
            self._ever.setdefault(parent_id, set()).update(scan.found)
        return scan.found != before
