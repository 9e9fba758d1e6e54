"""The index's tables, and their rows as values.

A row's key is its source's number and its sequence in one integer, so all of a source's rows are
one range of keys, in the full-text tables too.
"""

from array import array
from collections.abc import Iterator
from contextlib import contextmanager
from enum import StrEnum
from typing import Any, NamedTuple

import apsw
from msgspec import Struct

SEQUENCE_BITS = 28
LAST_SEQUENCE = (1 << SEQUENCE_BITS) - 1
TITLE_SEQUENCE = 0
BETWEEN = "key BETWEEN ? AND ?"

_FULL_TEXT = "text, content='', contentless_delete=1, tokenize='unicode61 remove_diacritics 2'"

#: These only grow, so every query names its columns. ``{layer}`` is the database that gets them.
MIGRATIONS = (
    f"""
    CREATE TABLE {{layer}}.sources (
        id INTEGER PRIMARY KEY, provider TEXT NOT NULL, name TEXT NOT NULL, place BLOB NOT NULL,
        is_memory INTEGER, revision INTEGER, position BLOB, size INTEGER, written_at REAL,
        is_present INTEGER, needs_rereading INTEGER, floor INTEGER, next_sequence INTEGER,
        compacted INTEGER, title TEXT, given_name TEXT, cwd TEXT, project TEXT, branch TEXT,
        model TEXT, parent_id TEXT, started_at REAL, updated_at REAL, messages INTEGER,
        skipped INTEGER, input_tokens INTEGER, output_tokens INTEGER, last_usage BLOB,
        UNIQUE (name, provider));
    CREATE INDEX {{layer}}.sources_by_directory ON sources (is_memory, cwd, project);
    CREATE TABLE {{layer}}.prose (
        key INTEGER PRIMARY KEY, role TEXT NOT NULL, at REAL, identity INTEGER, text TEXT NOT NULL);
    CREATE TABLE {{layer}}.tools (
        key INTEGER PRIMARY KEY, is_call INTEGER, at REAL, identity INTEGER, locator BLOB NOT NULL);
    CREATE TABLE {{layer}}.meta (oldest_writer INTEGER NOT NULL);
    INSERT INTO {{layer}}.meta VALUES (1);
    CREATE VIRTUAL TABLE {{layer}}.prose_words USING fts5({_FULL_TEXT});
    CREATE VIRTUAL TABLE {{layer}}.tools_words USING fts5({_FULL_TEXT});
    INSERT INTO {{layer}}.prose_words (prose_words, rank) VALUES ('hashsize', 33554432);
    INSERT INTO {{layer}}.tools_words (tools_words, rank) VALUES ('hashsize', 33554432);
    INSERT INTO {{layer}}.prose_words (prose_words, rank) VALUES ('crisismerge', 64);
    INSERT INTO {{layer}}.tools_words (tools_words, rank) VALUES ('crisismerge', 64);
    CREATE TABLE {{layer}}.meaning (
        epoch INTEGER, stamp TEXT, checksum INTEGER, removals INTEGER, swept INTEGER);
    CREATE TABLE {{layer}}.unembedded (key INTEGER PRIMARY KEY, at REAL, size INTEGER);
    CREATE INDEX {{layer}}.unembedded_by_time ON unembedded (at);
    CREATE TABLE {{layer}}.passages (
        id INTEGER PRIMARY KEY AUTOINCREMENT, key INTEGER, role TEXT, at REAL, first INTEGER,
        last INTEGER, vector INTEGER);
    CREATE INDEX {{layer}}.passages_by_key ON passages (key);
    CREATE TABLE {{layer}}.vectors (id INTEGER PRIMARY KEY, digest INTEGER UNIQUE, bytes BLOB);
    """,
)


class Table(StrEnum):
    PROSE = "prose"
    TOOLS = "tools"


class Role(StrEnum):
    USER = "user"
    ASSISTANT = "assistant"
    TOOL = "tool"
    SYSTEM = "system"
    MEMORY = "memory"


class Source(Struct):
    """A session or a memory file, and how far it has been read."""

    id: int
    provider: str
    #: A session's id, or a memory file's path.
    name: str
    #: Its provider's place, or for a memory file the path as the file system has it.
    place: bytes
    is_memory: bool = False
    #: Changes with every write, so that of two writers who began alike only one commits.
    revision: int = 0
    #: Its reader's, or a memory file's stamp.
    position: bytes = b""
    #: The extent that has been read. The size is negative while more is to come.
    size: int = -1
    written_at: float = 0.0
    is_present: bool = True
    needs_rereading: bool = False
    #: Prose below this sequence came from a file that is gone, and outlasts any rereading.
    floor: int = 1
    next_sequence: int = 1
    #: The sequence of the last compaction.
    compacted: int | None = None
    title: str | None = None
    given_name: str | None = None
    cwd: str | None = None
    project: str | None = None
    branch: str | None = None
    model: str | None = None
    parent_id: str | None = None
    started_at: float | None = None
    updated_at: float | None = None
    messages: int = 0
    #: Lines that could not be read.
    skipped: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    last_usage: bytes | None = None

    def key(self, sequence: int) -> int:
        return self.id << SEQUENCE_BITS | sequence

    def keys(self, first: int = 0, last: int = LAST_SEQUENCE) -> tuple[int, int]:
        """The two ends of a range."""
        return self.key(first), self.key(min(last, LAST_SEQUENCE))


SOURCE_COLUMNS = ", ".join(Source.__struct_fields__)


class Row(NamedTuple):
    key: int
    role: Role
    at: float | None
    #: The same whenever this entry is read, whatever its sequence.
    identity: int
    text: str
    #: For a tool's text, which is not stored: where to fetch it.
    locator: bytes | None = None
    is_call: bool = False

    @property
    def sequence(self) -> int:
        return self.key & LAST_SEQUENCE

    @property
    def source_id(self) -> int:
        return self.key >> SEQUENCE_BITS


class Db(apsw.Connection):
    """Where the file cannot be written, a second layer in memory holds what it lacks."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.layers: tuple[str, ...] = ("main",)
        #: Ranges of keys in the file that the second layer has replaced.
        self.hidden: dict[Table, list[tuple[int, int]]] = {table: [] for table in Table}

    @property
    def top(self) -> str:
        """The layer that is written, and that has every source."""
        return self.layers[-1]

    def select(self, columns: str, table: Table, condition: str, *values: Any) -> Iterator[Any]:
        """From one layer after the other. ``condition`` may go on with an order and a limit."""
        for layer in self.layers:
            where = f"{self.shown(layer, table)} AND {condition}"
            yield from self.execute(f"SELECT {columns} FROM {layer}.{table} WHERE {where}", values)

    def shown(self, layer: str, table: Table, key: str = "key") -> str:
        """The condition that a row has not been replaced in the layer above."""
        hidden = self.hidden[table] if layer != self.top else ()
        return _all_of([f"+{key} NOT BETWEEN {a} AND {b}" for a, b in hidden])

    def sources(self, condition: str = "1", *values: Any) -> list[Source]:
        sql = f"SELECT {SOURCE_COLUMNS} FROM {self.top}.sources WHERE {condition}"
        return [Source(*row) for row in self.execute(sql, values)]

    def source(self, provider: str, name: str) -> Source | None:
        return next(iter(self.sources("name = ? AND provider = ?", name, provider)), None)

    def check_pages(self) -> None:
        if (verdict := self.execute("PRAGMA main.quick_check(1)").get) != "ok":
            raise apsw.CorruptError(verdict.splitlines()[-1])

    @contextmanager
    def suspecting_damage(self) -> Iterator[None]:
        """SQLite reads some garbled rows without complaint, and the code trips over them."""
        try:
            yield
        except (TypeError, LookupError, AttributeError):
            self.check_pages()
            raise

    @contextmanager
    def snapshot(self) -> Iterator[None]:
        self.execute("BEGIN")
        try:
            yield
        finally:
            if self.in_transaction:  # A full disk ends it by itself.
                self.execute("ROLLBACK")

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Unlike ``with db``, it never hides an error behind that of a needless rollback."""
        with self.snapshot():
            yield
            self.execute("COMMIT")


def _all_of(conditions: list[str]) -> str:
    """As a balanced tree, since SQLite refuses one that is over 1,000 deep."""
    if len(conditions) <= 2:
        return " AND ".join(conditions) or "1"
    half = len(conditions) // 2
    return f"({_all_of(conditions[:half])}) AND ({_all_of(conditions[half:])})"


def among(numbers: Any) -> Any:
    """A value for ``IN carray(?)``."""
    return apsw.carray(array("q", numbers or [-1]))
