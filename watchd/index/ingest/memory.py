"""Indexing memory files, such as CLAUDE.md. A passage's sequence is its first line's number."""

import os
import re
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

from msgspec.structs import replace

from watchd.index.budget import Throttle
from watchd.index.ingest.backlog import problem_with
from watchd.index.memory_files import MemoryFile, MemoryScan
from watchd.index.storage import writing
from watchd.index.storage.database import WriteTarget
from watchd.index.storage.entries import identity_of
from watchd.index.storage.schema import Db, Document, Role, Row
from watchd.index.storage.writing import Change
from watchd.providers.base import Provider
from watchd.tail.records import scrub
from watchd.util.text import decode_utf8, normalize_newlines

MAX_FILE_BYTES = 4 << 20
_PASSAGE_CHARACTERS = 1200
#: Where their folders keep changing, searching for them may take this share of the time.
_SHARE_OF_TIME = 0.05
_HEADING = re.compile("#{1,6} ")


class MemoryIndexer:
    """Keeps the documents of memory files in step with the files. Calls block."""

    def __init__(self, target: WriteTarget) -> None:
        #: What could not be read, and why.
        self.problems: list[str] = []
        self._target = target
        self._scan: MemoryScan | None = None
        self._throttle = Throttle(_SHARE_OF_TIME, longest_pause=1.0)
        self._has_failed = False

    def is_behind(self, db: Db, providers: Sequence[Provider]) -> bool:
        if (scan := self._scan) is None:
            return True
        return self._throttle.is_due() and (self._has_failed or not scan.holds(db, providers))

    def expect_change(self) -> None:
        """The next request checks, however soon it comes."""
        self._throttle.due_at = 0.0

    def refresh(self, providers: Sequence[Provider]) -> None:
        self._scan = None
        with self._throttle.timing():
            with self._target.reading() as db:
                known = {document.place: document for document in db.documents("is_memory = 1")}
                scan = MemoryScan(db, providers)
            self._update(known, scan.files)
        self._scan = scan

    def _update(self, known: dict[bytes, Document], found: dict[bytes, MemoryFile]) -> None:
        problems, has_failed = [], False
        for place, file in found.items():
            old = known.get(place)
            seen = file.size, file.stamp, file.project
            if old and (old.size, old.position, old.project) == seen and not old.needs_rereading:
                continue
            try:
                text = _text_of(file)
            except (ValueError, OSError) as error:
                problems.append(problem_with(error) if isinstance(error, OSError) else str(error))
                has_failed |= isinstance(error, OSError)  # It may pass with no change to the file.
                if old and old.messages:
                    _drop(self._target, old)
            else:  # Another agent may have come to read the file, and it must stay one document.
                _store(self._target, file._replace(provider=old.provider) if old else file, text)
        for place in known.keys() - found.keys():
            if known[place].is_present and not _is_out_of_scope(place, found):
                _drop(self._target, known[place])
        self.problems, self._has_failed = problems, has_failed


def _is_out_of_scope(place: bytes, found: Collection[bytes]) -> bool:
    """The file is still there, in a folder that only another caller's settings name."""
    try:
        return os.path.isfile(place) and not any(os.path.samefile(place, each) for each in found)
    except OSError:
        return True


def _text_of(file: MemoryFile) -> str:
    name = scrub(file.path)
    if file.size > MAX_FILE_BYTES:
        raise ValueError(f"{name} is over {MAX_FILE_BYTES >> 20} MiB (split it)")
    try:
        return scrub(normalize_newlines(decode_utf8(Path(file.path).read_bytes())))
    except ValueError as error:
        raise ValueError(f"{name} {error} (save it as UTF-8)") from None


def _store(target: WriteTarget, file: MemoryFile, text: str) -> None:
    with target.writing() as db:
        blank = Document(0, file.provider, scrub(file.path), os.fsencode(file.path), is_memory=True)
        known = writing.register(db, blank)
        pruned = target.tombstones.of(known)
        rows = [
            Row(known.key(line), Role.MEMORY, file.written_at, identity, passage)
            for line, passage in passages(text)
            if (identity := identity_of("passage", passage)) not in pruned
        ]
        document = replace(blank, id=known.id, revision=known.revision, messages=len(rows))
        document.position, document.size = file.stamp, file.size
        document.written_at = document.updated_at = file.written_at
        document.cwd, document.project = file.directory, file.project
        writing.commit(db, [Change(document, rows, restarts=True).seal()])


def _drop(target: WriteTarget, document: Document) -> None:
    with target.writing() as db:
        gone = replace(document, is_present=False, size=-1, messages=0)
        writing.commit(db, [Change(gone, restarts=True).seal()])


def passages(text: str) -> Iterator[tuple[int, str]]:
    """Each passage with its first line. A heading begins one, and a long one is split."""
    first, size, has_body, in_key = 1, 0, False, False
    lines: list[str] = []
    for number, line in enumerate(text.split("\n"), 1):
        is_heading, is_blank = bool(_HEADING.match(line)), not line.strip()
        is_full = size > _PASSAGE_CHARACTERS * (1 if is_blank else 2)
        # A private key is masked by its first line, so the rest must stay with that.
        if has_body and (is_heading or is_full) and not in_key:
            yield first, "\n".join(lines).strip()
            lines, size, has_body = [], 0, False
        if lines or not is_blank:
            first = first if lines else number
            lines.append(line)
            size, has_body = size + len(line), has_body or not (is_heading or is_blank)
        in_key = (in_key or "-----BEGIN" in line) and "-----END" not in line
    if lines:
        yield first, "\n".join(lines).strip()
