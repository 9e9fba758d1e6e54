"""The agents' standing notes, such as CLAUDE.md, as sources whose sequences are line numbers."""

import glob
import os
import re
from collections.abc import Collection, Iterator, Sequence
from functools import lru_cache
from pathlib import Path
from stat import S_ISREG
from typing import NamedTuple

from msgspec.structs import replace

from watchd.index import writing
from watchd.index.entries import identity_of
from watchd.index.ingest import Target
from watchd.index.schema import Db, Role, Row, Source
from watchd.index.survey import problem_with
from watchd.index.writing import Change
from watchd.providers.base import Provider
from watchd.tail.globs import top_of
from watchd.tail.records import scrub
from watchd.typed import decoded, with_newlines

MAX_FILE_BYTES = 4 << 20
_PASSAGE_CHARACTERS = 1200
_HEADING = re.compile("#{1,6} ")


class _Found(NamedTuple):
    path: str
    provider: str
    directory: str | None
    project: str | None
    size: int
    written_at: float


def refresh_memory(target: Target, providers: Sequence[Provider]) -> list[str]:
    """Returns what could not be read, and why."""
    with target.reading() as db:
        known = {source.place: source for source in db.sources("is_memory")}
        found = _find(db, providers)
    problems = []
    for place, file in found.items():
        old = known.get(place)
        seen = file.size, file.written_at, file.project
        if old and (old.size, old.written_at, old.project) == seen and not old.needs_rereading:
            continue
        try:
            # Another agent may have come to read the file too, and it must stay one source.
            _store(target, file._replace(provider=old.provider) if old else file, _text_of(file))
        except _Unusable as error:
            problems.append(str(error))
            if old and old.messages:
                _drop(target, old)
    for place in known.keys() - found.keys():
        if known[place].is_present and not _is_only_unasked(place, found):
            _drop(target, known[place])
    return problems


def read_by(db: Db, providers: Sequence[Provider]) -> list[int]:
    """The numbers of the files that any of those reads, though each is stored as one agent's."""
    sources = db.sources("is_memory AND is_present") if providers else []
    inodes = {
        _inode_of(path)
        for directory in {None, *(each.cwd for each in sources)}
        for pattern, _, _ in _patterns(tuple(providers), directory)
        for path in glob.glob(pattern)
    } - {None}
    return [each.id for each in sources if _inode_of(each.place) in inodes]


def _inode_of(path: str | bytes) -> tuple[int, int] | None:
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_dev, status.st_ino


def _is_only_unasked(place: bytes, found: Collection[bytes]) -> bool:
    """It is neither gone nor found under another name, but in a folder of another caller's."""
    try:
        return os.path.isfile(place) and not any(os.path.samefile(place, each) for each in found)
    except OSError:
        return True


class _Unusable(Exception):
    pass


def _find(db: Db, providers: Sequence[Provider]) -> dict[bytes, _Found]:
    sql = f"SELECT DISTINCT cwd, project FROM {db.top}.sources WHERE cwd NOT NULL AND NOT is_memory"
    projects = {each: project for cwd, project in db.execute(sql) for each in _up_to(project, cwd)}
    found: dict[tuple[int, int], _Found] = {}  # By inode: one name is often a link to the other.
    for directory in (*sorted(projects), None):
        for pattern, top, provider in _patterns(tuple(providers), directory):
            for path in sorted(glob.glob(pattern)) if os.access(top, os.F_OK) else ():
                try:
                    status = os.stat(path)
                except OSError:
                    continue
                file = _Found(
                    path,
                    provider,
                    directory,
                    projects.get(directory or ""),
                    status.st_size,
                    status.st_mtime,
                )
                if S_ISREG(status.st_mode):
                    found.setdefault((status.st_dev, status.st_ino), file)
    return {os.fsencode(file.path): file for file in found.values()}


@lru_cache(maxsize=4096)
def _patterns(providers: tuple[Provider, ...], directory: str | None) -> list[tuple[str, str, str]]:
    """Each with a path that must exist for it to match, which is quick to ask, and its agent."""
    in_use_first = sorted(providers, key=lambda each: not os.path.exists(each.root))
    owners = {p: each.name for each in in_use_first[::-1] for p in each.memory_patterns(directory)}
    return [(p, top_of(p) if glob.has_magic(p) else p, owners[p]) for p in sorted(owners)]


def _up_to(project: str, directory: str) -> Iterator[str]:
    yield from (project, directory)
    while (directory := os.path.dirname(directory)).startswith(f"{project}/"):
        yield directory


def _text_of(file: _Found) -> str:
    name = scrub(file.path)
    if file.size > MAX_FILE_BYTES:
        raise _Unusable(f"{name} is over {MAX_FILE_BYTES >> 20} MiB (split it)")
    try:
        return scrub(with_newlines(decoded(Path(file.path).read_bytes())))
    except ValueError as error:
        raise _Unusable(f"{name} {error} (save it as UTF-8)") from None
    except OSError as error:
        raise _Unusable(problem_with(error)) from None


def _store(target: Target, file: _Found, text: str) -> None:
    with target.writing() as db:
        blank = Source(0, file.provider, scrub(file.path), os.fsencode(file.path), is_memory=True)
        known = writing.enrol(db, blank)
        pruned = target.tombstones.of(known)
        rows = [
            Row(known.key(line), Role.MEMORY, file.written_at, identity, passage)
            for line, passage in passages(text)
            if (identity := identity_of("passage", passage)) not in pruned
        ]
        source = replace(
            blank,
            id=known.id,
            revision=known.revision,
            size=file.size,
            written_at=file.written_at,
            updated_at=file.written_at,
            cwd=file.directory,
            project=file.project,
            messages=len(rows),
        )
        writing.commit(db, [Change(source, rows, restarts=True).sealed()])


def _drop(target: Target, source: Source) -> None:
    with target.writing() as db:
        gone = replace(source, is_present=False, size=-1, messages=0)
        writing.commit(db, [Change(gone, restarts=True).sealed()])


def passages(text: str) -> Iterator[tuple[int, str]]:
    """Each with its first line's number. A heading begins one, and a long one ends early."""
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
