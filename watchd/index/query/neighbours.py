"""Messages together with the one before and the one after."""

from collections.abc import Sequence

from watchd.index.query.snapshot import IndexSnapshot
from watchd.index.storage.schema import LAST_SEQUENCE, Role, Row, Table, carray


class Neighbours:
    """Rows by key, and the keys of the rows before and after each."""

    def __init__(self, snapshot: IndexSnapshot) -> None:
        self._db = snapshot.db
        self.rows: dict[int, Row] = {}
        self.earlier: dict[int, int] = {}
        self.later: dict[int, int] = {}

    def add(self, keys: Sequence[int]) -> None:
        """Load those rows and their neighbours. A memory file's passages have none."""
        before: dict[int, int] = {}
        after: dict[int, int] = {}
        db = self._db
        for layer in db.layers if keys else ():
            others = f"FROM {layer}.prose WHERE {db.shown(layer, Table.PROSE)}"
            sql = f"""SELECT value,
                (SELECT max(key) {others} AND key < value AND key > value & ~{LAST_SEQUENCE}),
                (SELECT min(key) {others} AND key > value AND key <= value | {LAST_SEQUENCE})
                FROM carray(?)"""
            for key, earlier, later in db.execute(sql, (carray(keys),)):
                if earlier:
                    before[key] = max(earlier, before.get(key, earlier))
                if later:
                    after[key] = min(later, after.get(key, later))
        wanted = {*keys, *before.values(), *after.values()} - self.rows.keys()
        for row in db.rows(Table.PROSE, wanted):
            self.rows[row.key] = row
        for first, second in (*((b, key) for key, b in before.items()), *after.items()):
            if self.rows[first].role != Role.MEMORY:
                self.later[first], self.earlier[second] = second, first
