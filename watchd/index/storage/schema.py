"""The index's tables, and their rows as values. In SQL, the documents are called ``sources``.

A row's key is its document's number and its sequence in one integer, so all of a document's rows
are one range of keys, in the full-text tables too.
"""

from array import array
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from enum import StrEnum
from operator import attrgetter
from typing import Any, NamedTuple

import apsw
from msgspec import Struct

SEQUENCE_BITS = 28
LAST_SEQUENCE = (1 << SEQUENCE_BITS) - 1
TITLE_SEQUENCE = 0
BETWEEN = "key BETWEEN ? AND ?"

_FULL_TEXT = "text, content='', contentless_delete=1, tokenize='unicode61 remove_diacritics 2'"
# Before the second migration, a document's `floor` told which of its prose came from a lost file.
_WAS_KEPT = f"""key & {LAST_SEQUENCE} AND EXISTS (
    SELECT 1 FROM {{layer}}.sources WHERE id = key >> {SEQUENCE_BITS}
    AND (NOT is_present OR key & {LAST_SEQUENCE} < floor))"""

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
    f"""
    ALTER TABLE {{layer}}.sources ADD COLUMN reading INTEGER DEFAULT 1;
    ALTER TABLE {{layer}}.sources ADD COLUMN changed_at REAL;
    ALTER TABLE {{layer}}.sources ADD COLUMN stamp INTEGER;
    ALTER TABLE {{layer}}.prose ADD COLUMN kept INTEGER DEFAULT 0;
    ALTER TABLE {{layer}}.prose ADD COLUMN ordinal REAL;
    ALTER TABLE {{layer}}.prose ADD COLUMN first_identity INTEGER;
    ALTER TABLE {{layer}}.tools ADD COLUMN ordinal REAL;
    ALTER TABLE {{layer}}.tools ADD COLUMN checksum INTEGER;
    ALTER TABLE {{layer}}.meta ADD COLUMN needs_scouring INTEGER DEFAULT 0;
    CREATE TABLE {{layer}}.vacated (
        key INTEGER PRIMARY KEY, role TEXT, at REAL, identity INTEGER, ordinal REAL,
        first_identity INTEGER);
    UPDATE {{layer}}.prose SET kept = 1 WHERE {_WAS_KEPT};
    CREATE INDEX {{layer}}.kept_prose ON prose (key) WHERE kept;
    CREATE INDEX {{layer}}.inserted_prose ON prose (key) WHERE ordinal NOT NULL;
    UPDATE {{layer}}.meta SET oldest_writer = 2;
    """,
    # Colour codes used to be parts of words, and identifiers had no parts. Tools' words are redone
    # as their files are read again.
    """
    REPLACE INTO {layer}.prose_words (rowid, text)
    SELECT key, indexable(text) FROM {layer}.prose WHERE indexable(text) != text;
    """,
    """
    ALTER TABLE {layer}.sources ADD COLUMN notes BLOB;
    ALTER TABLE {layer}.tools ADD COLUMN answers INTEGER;
    ALTER TABLE {layer}.tools ADD COLUMN is_error INTEGER DEFAULT 0;
    CREATE INDEX {layer}.subagents ON sources (parent_id) WHERE parent_id NOT NULL;
    """,
)
#: How a file that lacks the second migration is read, since a sandbox cannot migrate it.
_AS_MIGRATED = {
    "sources": """*, 1 AS reading, NULL AS changed_at, NULL AS stamp, NULL AS notes
                  FROM main.sources""",
    "prose": f"""*, {_WAS_KEPT.format(layer="main")} AS kept, NULL AS ordinal,
                 NULL AS first_identity FROM main.prose""",
    "tools": "*, NULL AS ordinal, NULL AS checksum, NULL AS answers, 0 AS is_error FROM main.tools",
    "meta": "*, 0 AS needs_scouring FROM main.meta",
    "vacated": "*, NULL AS ordinal, NULL AS first_identity FROM main.prose WHERE 0",
}
#: In SQL, what ``Row.order`` is.
ORDER = f"coalesce(ordinal, key & {LAST_SEQUENCE})"
ORDER_OF = attrgetter("order")


class Table(StrEnum):
    """Prose is stored. Of a tool's text, only its words and its place in the transcript are."""

    PROSE = "prose"
    TOOLS = "tools"


class Role(StrEnum):
    """Who wrote a row."""

    USER = "user"
    ASSISTANT = "assistant"
    TOOL = "tool"
    SYSTEM = "system"
    MEMORY = "memory"


class Document(Struct):
    """A session or a memory file, and how far it has been read."""

    id: int
    provider: str
    #: A session's id, or a memory file's path.
    name: str
    #: Its provider's place, or for a memory file the path as the file system has it.
    place: bytes
    is_memory: bool = False
    #: Changes with every write, so that of two writers who read the same one, only one commits.
    revision: int = 0
    #: Where its reader stopped. For a memory file, the stamp of the version that was read.
    position: bytes = b""
    #: The extent that has been read. The size is negative while more is to come.
    size: int = -1
    written_at: float = 0.0
    is_present: bool = True
    needs_rereading: bool = False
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
    #: The decoders' ``READING`` with which it was read.
    reading: int = 0
    #: When the inode of its file last changed, as of that reading.
    changed_at: float | None = None
    #: A checksum of what was read, by which an edit in place is noticed.
    stamp: int | None = None
    #: Its failed turns, rewinds and links, as notes.py packs them.
    notes: bytes | None = None

    def key(self, sequence: int) -> int:
        return self.id << SEQUENCE_BITS | sequence

    def keys(self, first: int = 0, last: int = LAST_SEQUENCE) -> tuple[int, int]:
        """The first and the last key of that range of sequences."""
        return self.key(first), self.key(min(last, LAST_SEQUENCE))


DOCUMENT_COLUMNS = ", ".join(Document.__struct_fields__)


class Row(NamedTuple):
    """A message, a title, a passage of a memory file, or a tool's call or result."""

    key: int
    role: Role
    at: float | None
    #: The same whenever this entry is read, whatever its sequence.
    identity: int
    text: str
    #: For a tool's text, which is not stored: where to fetch it.
    locator: bytes | None = None
    is_call: bool = False
    #: No file holds this prose any longer.
    kept: bool = False
    #: Where among the sequences it is shown, if it was found after rows that follow it.
    ordinal: float | None = None
    #: The identity that it was first indexed under, if that was another. A hub knows it by this.
    first_identity: int | None = None
    #: The CRC of a tool's text, which is not stored.
    checksum: int | None = None
    #: For a tool's result, the identity of its call.
    answers: int | None = None
    is_error: bool = False

    @property
    def table(self) -> Table:
        return Table.TOOLS if self.role == Role.TOOL else Table.PROSE

    @property
    def order(self) -> float:
        return self.sequence if self.ordinal is None else self.ordinal

    @property
    def sequence(self) -> int:
        return self.key & LAST_SEQUENCE

    @property
    def document_id(self) -> int:
        return self.key >> SEQUENCE_BITS


class Db(apsw.Connection):
    """A connection. Where the file cannot be written, a layer in memory holds what it lacks."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.layers: tuple[str, ...] = ("main",)
        #: Ranges of keys in the file that the second layer has replaced.
        self.hidden: dict[Table, list[tuple[int, int]]] = {table: [] for table in Table}
        self._is_migrated = False

    @property
    def top(self) -> str:
        """The layer that is written, and that has every document."""
        return self.layers[-1]

    def select(self, columns: str, table: Table, condition: str, *values: Any) -> Iterator[Any]:
        """From one layer after the other. ``condition`` may go on with an order and a limit."""
        for layer in self.layers:
            where = f"{self.shown(layer, table)} AND {condition}"
            sql = f"SELECT {columns} FROM {self.table(layer, table)} WHERE {where}"
            yield from self.execute(sql, values)

    def table(self, layer: str, name: str) -> str:
        """What to select from, to have every column even in a file that lacks a migration."""
        if layer == "main" and not self._is_migrated:
            self._is_migrated = self.pragma("user_version") != 1
            if not self._is_migrated:
                return f"(SELECT {_AS_MIGRATED[name]})"
        return f"{layer}.{name}"

    def prose(self, condition: str, *values: Any) -> list[Row]:
        columns = "key, role, at, identity, text, NULL, 0, kept, ordinal, first_identity"
        return [Row(*row) for row in self.select(columns, Table.PROSE, condition, *values)]

    def tools(self, condition: str, *values: Any) -> list[Row]:
        """Their text is empty, since it has to be fetched from the transcript."""
        columns = (
            "at, identity, '', locator, is_call, 0, ordinal, NULL, checksum, answers, is_error"
        )
        rows = self.select(f"key, {columns}", Table.TOOLS, condition, *values)
        return [Row(key, Role.TOOL, *rest) for key, *rest in rows]

    def rows(self, table: Table, keys: Iterable[int]) -> list[Row]:
        select = self.prose if table is Table.PROSE else self.tools
        return select("key IN carray(?)", carray(keys))

    def rows_of(self, document: Document) -> list[Row]:
        """Its prose and its tools' rows, without its title."""
        return self.prose(BETWEEN, *document.keys(1)) + self.tools(BETWEEN, *document.keys(1))

    def vacated(self, condition: str, *values: Any) -> list[Row]:
        """Rows that were removed, without their text. Their sequences stay theirs."""
        columns = "key, role, at, identity, '', NULL, 0, 0, ordinal, first_identity"
        tables = [self.table(layer, "vacated") for layer in self.layers]
        selects = (f"SELECT {columns} FROM {table} WHERE {condition}" for table in tables)
        return [Row(*row) for sql in selects for row in self.execute(sql, values)]

    def shown(self, layer: str, table: Table, key: str = "key") -> str:
        """The condition that a row has not been replaced in the layer above."""
        hidden = self.hidden[table] if layer != self.top else ()
        return _all_of([f"+{key} NOT BETWEEN {a} AND {b}" for a, b in hidden])

    def documents(self, condition: str = "1", *values: Any) -> list[Document]:
        sql = f"SELECT {DOCUMENT_COLUMNS} FROM {self.table(self.top, 'sources')} WHERE {condition}"
        return [Document(*row) for row in self.execute(sql, values)]

    def document(self, provider: str, name: str) -> Document | None:
        return next(iter(self.documents("name = ? AND provider = ?", name, provider)), None)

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


def carray(numbers: Iterable[int]) -> Any:
    """A value for ``IN carray(?)``."""
    return apsw.carray(array("q", list(numbers) or [-1]))
