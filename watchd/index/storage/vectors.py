"""What is embedded and what is not, in the index's own file. The caller holds the transaction.

A vector belongs to a passage's text, not to its row, so reading a transcript again or editing a
memory file costs no embedding for what stayed the same.
"""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from watchd.api.progress import EmbedProgress
from watchd.index.storage.schema import BETWEEN, LAST_SEQUENCE, Db, Row, carray
from watchd.util.colours import Span

#: Of the default model, on one core of a slow machine.
CHARACTERS_A_SECOND = 7_000
#: What follows in one message is found by its words only, so that no pasted log takes hours.
MOST_CHARACTERS = 200_000
_LONGEST = 600  # About the 128 tokens that small models are trained on.
_BREAKS = ("\n\n", "\n", ". ", "。", " ")
_IS_NO_TITLE = f"key & {LAST_SEQUENCE}"
_SIZE = f"min(octet_length(text), {MOST_CHARACTERS})"
_ENQUEUE = f"REPLACE INTO main.unembedded (key, at, size) SELECT key, at, {_SIZE} FROM main.prose"
_BEING_READ = "is_present AND (needs_rereading OR size < 0)"


class VectorState(NamedTuple):
    """The one row of the table ``meaning``."""

    #: Changes when all vectors are dropped.
    epoch: int
    #: The stamp and the checksum of the model that made them.
    stamp: str
    checksum: int
    #: A count of removals of passages, and its value when unused vectors were last deleted.
    removals: int
    swept: int


_STATE_COLUMNS = ", ".join(VectorState._fields)


class EmbeddingBacklog(NamedTuple):
    """How much prose has no vectors yet."""

    messages: int
    characters: int
    #: False while the vectors are another model's, or there are none.
    is_current: bool

    @property
    def seconds(self) -> float:
        return self.characters / CHARACTERS_A_SECOND

    def as_progress(self) -> EmbedProgress:
        return {
            "messages_left": self.messages,
            "characters_left": self.characters,
            "seconds_left": math.ceil(self.seconds),
        }


class Embedded(NamedTuple):
    """A passage's span in its row, the digest of its text, and its vector."""

    first: int
    last: int
    digest: int
    vector: bytes


def state_of(db: Db) -> VectorState | None:
    rows = db.execute(f"SELECT {_STATE_COLUMNS} FROM main.meaning")
    return next((VectorState(*row) for row in rows), None)


def backlog_of(db: Db, stamp: str, span: tuple[int, int] = (0, 1 << 62)) -> EmbeddingBacklog:
    """``span`` is a range of keys."""
    is_current = (state := state_of(db)) is not None and state.stamp == stamp
    lacking = [f"{_SIZE} AS size FROM {layer}.prose" for layer in db.layers]
    if is_current:
        lacking[0] = "size FROM main.unembedded"
    rows = " UNION ALL ".join(f"SELECT key, {each}" for each in lacking)
    sql = f"SELECT count(*), total(size) FROM ({rows}) WHERE {BETWEEN} AND {_IS_NO_TITLE}"
    messages, characters = db.execute(sql, span).get
    return EmbeddingBacklog(messages, int(characters), is_current)


def note_written(db: Db, keys: Sequence[int]) -> None:
    if keys and _has_vectors(db):
        note_removed(db, keys)
        db.execute(f"{_ENQUEUE} WHERE key IN carray(?) AND {_IS_NO_TITLE}", (carray(keys),))


def note_removed(db: Db, keys: Sequence[int]) -> None:
    if _has_vectors(db):
        db.execute("DELETE FROM unembedded WHERE key IN carray(?)", (carray(keys),))
        db.execute("DELETE FROM passages WHERE key IN carray(?)", (carray(keys),))
        if db.changes():
            db.execute("UPDATE meaning SET removals = removals + 1")


def adopt(db: Db, stamp: str, checksum: int, epoch: int) -> None:
    """From now on the vectors are this model's."""
    if (state := state_of(db)) and state.checksum == checksum:
        db.execute("UPDATE meaning SET stamp = ?", (stamp,))
        return
    clear(db)
    sql = f"INSERT INTO meaning ({_STATE_COLUMNS}) VALUES (?, ?, ?, 0, 0)"
    db.execute(sql, (epoch, stamp, checksum))
    db.execute(f"{_ENQUEUE} WHERE {_IS_NO_TITLE}")


def clear(db: Db) -> None:
    for table in ("meaning", "unembedded", "passages", "vectors"):
        db.execute(f"DELETE FROM {table}")


def newest_unembedded(db: Db, characters: int, most: int) -> list[Row]:
    sql = f"""SELECT key, role, p.at, identity, text FROM unembedded AS u CROSS JOIN prose AS p
              USING (key) ORDER BY u.at DESC, u.key DESC LIMIT {most}"""
    rows: list[Row] = []
    for values in db.execute(sql):
        rows.append(Row(*values))
        if (characters := characters - len(rows[-1].text)) <= 0:
            break
    return rows


def known_vector(db: Db, digest: int) -> bytes | None:
    vector: bytes | None = db.execute("SELECT bytes FROM vectors WHERE digest = ?", (digest,)).get
    return vector


def store(db: Db, row: Row, passages: Sequence[Embedded]) -> None:
    """Unless the row was pruned, replaced or embedded by another process since it was read."""
    sql = "SELECT role, p.at, text FROM unembedded CROSS JOIN prose AS p USING (key) WHERE key = ?"
    if db.execute(sql, (row.key,)).get != (row.role, row.at, row.text):
        return
    db.execute("DELETE FROM unembedded WHERE key = ?", (row.key,))
    for first, last, digest, vector in passages:
        db.execute("INSERT OR IGNORE INTO vectors (digest, bytes) VALUES (?, ?)", (digest, vector))
        db.execute(
            """INSERT INTO passages (key, role, at, first, last, vector)
               SELECT ?, ?, ?, ?, ?, id FROM vectors WHERE digest = ?""",
            (row.key, row.role, row.at, first, last, digest),
        )


def needs_sweeping(db: Db) -> bool:
    """Not while a document is being read again, which will want its vectors back."""
    sql = f"""SELECT removals != swept AND NOT EXISTS (SELECT 1 FROM unembedded)
              AND NOT EXISTS (SELECT 1 FROM sources WHERE {_BEING_READ}) FROM meaning"""
    return bool(db.execute(sql).get)


def sweep(db: Db) -> None:
    db.execute("DELETE FROM vectors WHERE id NOT IN (SELECT vector FROM passages)")
    db.execute("UPDATE meaning SET swept = removals")


def _has_vectors(db: Db) -> bool:
    return db.top == "main" and state_of(db) is not None


def spans_of(text: str) -> Iterator[Span]:
    """Its passages, with no gap. Each ends at the strongest break in its second half."""
    start, length = 0, min(len(text), MOST_CHARACTERS)
    while length - start > _LONGEST:
        # Two halves say more than a whole one and a scrap.
        reach = min(_LONGEST, (length - start) * 2 // 3)
        first, last = start + reach // 2, start + reach
        ends = (at + len(each) for each in _BREAKS if (at := text.rfind(each, first, last)) >= 0)
        yield start, (start := next(ends, last))
    yield start, length
