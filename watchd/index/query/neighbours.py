"""The messages around a message, which say what it is about."""

from collections.abc import Iterable, Sequence

from watchd.index.query.snapshot import IndexSnapshot
from watchd.index.storage.schema import LAST_SEQUENCE, Role, Row, Table, carray

# In SQL: the rows of the same document before and after the key `value`.
_BEFORE = f"key < value AND key > value & ~{LAST_SEQUENCE}"
_AFTER = f"key > value AND key <= value | {LAST_SEQUENCE}"
_IS_PROMPT, _IS_REPLY = f"role = '{Role.USER}'", f"role = '{Role.ASSISTANT}'"
# Each query gives one key. In it, `{rows}` stands for the rows of a layer.
_EARLIER = f"SELECT max(key) {{rows}} AND {_BEFORE}"
_LATER = f"SELECT min(key) {{rows}} AND {_AFTER}"
_PROMPT = f"{_EARLIER} AND {_IS_PROMPT}"
_LAST_REPLY = f"""SELECT max(key) {{rows}} AND {_IS_REPLY} AND key > value
    AND key <= coalesce(({_LATER} AND {_IS_PROMPT}), value | {LAST_SEQUENCE})"""


class Neighbours:
    """Rows by key, and the keys of the rows before and after each."""

    def __init__(self, snapshot: IndexSnapshot) -> None:
        self._db = snapshot.db
        self.rows: dict[int, Row] = {}
        self.earlier: dict[int, int] = {}
        self.later: dict[int, int] = {}
        #: For the last reply of a turn, the prompt. An agent says much between the two.
        self.prompts: dict[int, int] = {}

    def add(self, keys: Sequence[int]) -> None:
        """Load those rows and their neighbours. A memory file's passages have none."""
        before = dict(self._pairs(_EARLIER, keys))
        after = dict(reversed(self._pairs(_LATER, keys)))
        self._load([*keys, *before.values(), *after.values()])
        for first, second in (*((b, key) for key, b in before.items()), *after.items()):
            if self.rows[first].role != Role.MEMORY:
                self.later[first], self.earlier[second] = second, first
        prompts = [key for key in keys if self._role_of(key) == Role.USER]
        replies = [key for key in keys if self._role_of(key) == Role.ASSISTANT]
        last = [key for key in replies if self._role_of(after.get(key)) in (Role.USER, None)]
        self.prompts |= {reply: prompt for prompt, reply in self._pairs(_LAST_REPLY, prompts)}
        self.prompts |= self._pairs(_PROMPT, last)
        self._load([*self.prompts, *self.prompts.values()])

    def _role_of(self, key: int | None) -> Role | None:
        return self.rows[key].role if key in self.rows else None

    def _load(self, keys: Iterable[int]) -> None:
        missing = set(keys) - self.rows.keys()
        self.rows |= {row.key: row for row in self._db.rows(Table.PROSE, missing)}

    def _pairs(self, query: str, keys: Sequence[int]) -> list[tuple[int, int]]:
        """In order: each key, with the one that the query finds for it in each layer."""
        db, pairs = self._db, []
        for layer in db.layers if keys else ():
            rows = f"FROM {layer}.prose WHERE {db.shown(layer, Table.PROSE)}"
            sql = f"SELECT value, ({query.format(rows=rows)}) FROM carray(?)"
            pairs += [(key, other) for key, other in db.execute(sql, (carray(keys),)) if other]
        return sorted(pairs)
