"""Which documents and rows a request is about."""

import os
from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

from watchd.discovery.registry import SessionRef
from watchd.index.memory_files import read_by
from watchd.index.query.snapshot import IndexSnapshot
from watchd.index.storage.schema import SEQUENCE_BITS, Db, Document, Role, Table, carray
from watchd.providers.base import Provider
from watchd.util.projects import KnownProject, ProjectFilter

_BEYOND_ALL_KEYS = 1 << 62
#: The first key and the last.
KeyRange = tuple[int, int]


@dataclass(frozen=True, slots=True)
class Filters:
    """Conditions on documents and on rows. The defaults admit everything."""

    sessions: bool = True
    memory: bool = True
    project: ProjectFilter | None = None
    provider: str | None = None
    #: The providers of that name. A memory file that they share with others counts as theirs.
    readers: tuple[Provider, ...] = ()
    #: The session that the request names. A query narrows ``only`` to it, once it has a number.
    session: SessionRef | None = None
    #: Documents by number.
    only: frozenset[int] | None = None
    without: int | None = None
    role: Role | None = None
    after: float | None = None
    before: float | None = None
    #: The keys of rows that are left out.
    passed_over: tuple[int, ...] = ()
    #: Only rows with a lower key.
    below: int = _BEYOND_ALL_KEYS

    @property
    def keys(self) -> KeyRange:
        """A range that holds every row that is admitted."""
        if not self.only:
            return 0, self.below - 1
        end = (max(self.only) + 1) << SEQUENCE_BITS
        return min(self.only) << SEQUENCE_BITS, min(end, self.below) - 1

    @property
    def admits_all(self) -> bool:
        """Whether every document passes."""
        named = self.project, self.provider, self.only, self.without
        return self.sessions and self.memory and all(each is None for each in named)

    def narrowed_to(self, documents: Iterable[Document | None]) -> "Filters":
        numbers = frozenset(document.id for document in documents if document)
        return replace(self, only=numbers if self.only is None else numbers & self.only)

    def in_session(self, snapshot: IndexSnapshot) -> "Filters":
        return self.narrowed_to([snapshot.document_of(self.session)]) if self.session else self

    def for_reading(self, snapshot: IndexSnapshot) -> "Filters":
        """As ``in_session``, and a project's name need not be exact."""
        project, db = self.project, snapshot.db
        if project and project.name:
            sql = f"SELECT DISTINCT cwd, project FROM {db.top}.sources"
            places: list[Any] = db.execute(sql).fetchall()
            if not any(project.admits(*place) for place in places):
                project, warnings = project.widened(known_projects(db))
                snapshot.warnings += warnings
        return replace(self, project=project).in_session(snapshot)

    def admitted(
        self, db: Db, ids: Collection[int] | None = None
    ) -> list[tuple[int, str, str | None, float | None]]:
        """The number, name, project and last change of each document that passes."""
        if self.only is not None:
            ids = self.only if ids is None else self.only.intersection(ids)
        sql = f"""SELECT id, name, project, updated_at{", cwd" if self.project else ""}
                  FROM {db.top}.sources
                  WHERE iif(is_memory, ?, ?) AND id IS NOT ?
                  AND (provider = coalesce(?, provider) OR id IN carray(?))"""
        shared = carray(read_by(db, self.readers if self.memory else ()))
        values = self.memory, self.sessions, self.without, self.provider, shared
        if ids is None:
            rows: list[Any] = db.execute(sql, values).fetchall()
        else:
            rows = db.execute(f"{sql} AND id IN carray(?)", (*values, carray(ids))).fetchall()
        if self.project:
            admits = cache(self.project.admits)
            return [row[:-1] for row in rows if admits(row[-1], row[2])]
        return rows

    def on_rows(self, table: Table) -> tuple[str, list[Any]]:
        """A condition in SQL, which may be empty, and its values."""
        role = self.role.value if self.role and table is Table.PROSE else None
        parts = {"role = ?": role, "at >= ?": self.after, "at < ?": self.before}
        given = {part: value for part, value in parts.items() if value is not None}
        return " AND ".join(given), list(given.values())


def known_projects(db: Db) -> list[KnownProject]:
    """The one with the latest session comes first."""
    sql = f"""SELECT project, count(*) FROM {db.top}.sources
              WHERE project NOT NULL AND messages > 0 AND NOT is_memory
              GROUP BY project ORDER BY max(coalesce(updated_at, written_at)) DESC, project"""
    counts: Counter[str] = Counter()
    for project, sessions in db.execute(sql):
        counts[os.path.basename(project)] += sessions
    return [KnownProject(name, count) for name, count in counts.items() if name]
