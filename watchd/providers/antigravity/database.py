"""``conversations/<id>.db``: a row for each step, which is protobuf and is changed in place."""

import sqlite3
from contextlib import suppress

from watchd.model import Details
from watchd.providers.antigravity.steps import AgentStep, StepKind, StepList, prompt_step
from watchd.providers.kit.mirrored.copies import Copy, Listing, directory_at
from watchd.providers.kit.readers import foreign_db
from watchd.providers.kit.readers.protobuf import Fields
from watchd.tail.records import embedded_json
from watchd.util.times import parse_time

_USER_INPUT, _PLANNER_RESPONSE, _SYSTEM_MESSAGE = 14, 15, 101
_DONE = 3
# Where a tool's output lies in its step is not known, so those rows are left alone.
_SETTLED = (
    "SELECT idx, step_type, length(step_payload) FROM steps WHERE "
    f"step_type IN ({_USER_INPUT}, {_PLANNER_RESPONSE}, {_SYSTEM_MESSAGE}) AND status = {_DONE} "
    "ORDER BY idx"
)

#: A step's number, type and length.
_Row = tuple[int, int, int | None]


class StepDatabase(Copy[AgentStep]):
    """A conversation's copy in SQLite. It parses only the rows that are new."""

    def _forget(self) -> None:
        self._steps = StepList()
        self._rows: list[_Row] = []
        self._last_payload = b""

    def _catch_up(self) -> Listing[AgentStep]:
        rows, payloads = foreign_db.read(self.path, self._read_rows)
        if not (known := len(rows) - len(payloads)):
            self._forget()
        self._rows = rows
        for (number, kind, _), payload in zip(rows[known:], payloads, strict=True):
            self._last_payload = payload
            try:
                self._steps.add(_step_in(number, kind, Fields(payload)))
            except ValueError:
                self._steps.add_damage()
        return self._steps.listing()

    def _read_rows(self, database: sqlite3.Connection) -> tuple[list[_Row], list[bytes]]:
        """Every settled row, and the payloads of those that are yet to be parsed."""
        if not foreign_db.tables_in(database):  # It has only just been made.
            return [], []
        rows, known = database.execute(_SETTLED).fetchall(), len(self._rows)
        is_kept = rows[:known] == self._rows
        if not is_kept or (known and _payload(database, rows[known - 1]) != self._last_payload):
            known = 0
        return rows, [_payload(database, row) for row in rows[known:]]


def _payload(database: sqlite3.Connection, row: _Row) -> bytes:
    (data,) = database.execute("SELECT step_payload FROM steps WHERE idx = ?", row[:1]).fetchone()
    return data if isinstance(data, bytes) else b""


def _step_in(number: int, kind: int, payload: Fields) -> AgentStep:
    at = parse_time(payload.integer(5, 1, 1))
    if kind == _USER_INPUT:
        text = payload.text(19, 2) or payload.text(19, 3, 1) or payload.text(19, 1)
        return prompt_step(number, at, text, by_user=True)
    if kind == _SYSTEM_MESSAGE:
        return AgentStep(StepKind.NOTICE, number, at)
    calls = map(Fields, payload.repeated(20, 7))
    named = tuple((call.text(2), embedded_json(call.text(3))) for call in calls)
    return AgentStep(StepKind.REPLY, number, at, payload.text(20, 1).strip(), named)


def is_conversation(path: str) -> bool:
    return {"steps", "trajectory_metadata_blob"} <= foreign_db.read(path, foreign_db.tables_in)


def details_of(path: str) -> Details:
    """Empty if it cannot be read. Reading the steps says why."""
    with suppress(OSError):
        return foreign_db.read(path, _details_in)
    return Details()


def _details_in(database: sqlite3.Connection) -> Details:
    workspace = _text(database, "trajectory_metadata_blob WHERE id = 'main'", 1)
    model = _text(database, "gen_metadata ORDER BY idx DESC", 21, 19)
    return Details(cwd=directory_at(workspace), model=model or None)


def _text(database: sqlite3.Connection, rows: str, *numbers: int) -> str:
    """The first of those fields, in the first field of the first row. Tables differ by version."""
    with suppress(sqlite3.OperationalError, ValueError):
        for (data,) in database.execute(f"SELECT data FROM {rows} LIMIT 1"):
            fields = Fields(data if isinstance(data, bytes) else b"")
            return next(filter(None, (fields.text(1, number) for number in numbers)), "")
    return ""
