"""Every agent's reader, on its own recordings with some of their values changed."""

import json
import shutil
import sqlite3
import time
from contextlib import closing, suppress

import msgspec
import pytest
from fuzz.effort import fuzz
from fuzz.values import SCALARS, damaged, mutated
from hypothesis import given, note
from hypothesis import strategies as st
from providers.reading import steps_of
from providers.recorded import NAMES, RECORDINGS
from providers.samples import SAMPLES, Sample

from watchd.config import Home
from watchd.model import Caller, format_time
from watchd.providers.roster import Roster
from watchd.tail.marks import Gap

AGENTS = sorted({name.partition("/")[0] for name in NAMES + SAMPLES})


def lay_out(name, box):
    if name in SAMPLES:
        Sample(name).lay_out(box)
    else:
        shutil.copytree(RECORDINGS / name / "home", box.home, dirs_exist_ok=True)


def changed(data, draw):
    try:
        value = json.loads(data)
    except ValueError:
        return draw(damaged(data))
    return json.dumps(draw(mutated(value))).encode()


def change_file(path, draw):
    data = path.read_bytes()
    parts = data.split(b"\n") if path.suffix == ".jsonl" else [data]
    for at in draw(st.lists(st.integers(0, len(parts) - 1), min_size=1, max_size=6)):
        parts[at] = changed(parts[at], draw)
        note(f"{path.name}: {parts[at][:1500]}")
    path.write_bytes(b"\n".join(parts))


def change_database(path, draw):
    with closing(sqlite3.connect(path)) as database, database:
        tables = "SELECT name FROM sqlite_master WHERE type = 'table' AND sql NOT LIKE '%ROWID%'"
        cells = [
            (table, column, row["cell"], row[column])
            for (table,) in database.execute(tables).fetchall()
            for row in _rows(database, table)
            for column in row.keys()[1:]
            if "migration" not in table
        ]
        for at in draw(st.lists(st.integers(0, len(cells) - 1), min_size=1, max_size=6)):
            table, column, row, old = cells[at]
            if isinstance(old, bytes):
                new = changed(old, draw)
            elif str(old).startswith("{"):
                new = changed(old.encode(), draw).decode(errors="replace")
            else:
                new = draw(SCALARS | st.just(b"\xff"))
            note(f"{table}.{column}: {new!r:.1500}")
            with suppress(sqlite3.IntegrityError, OverflowError, UnicodeEncodeError):
                database.execute(f'UPDATE "{table}" SET "{column}"=? WHERE rowid=?', (new, row))


def _rows(database, table):
    rows = database.execute(f'SELECT rowid AS cell, * FROM "{table}"')
    rows.row_factory = sqlite3.Row
    return rows


def check_entry(entry):
    """Each field has its declared type, and every face and store can take it."""
    packed = msgspec.json.encode(entry)
    msgspec.json.decode(packed, type=type(entry))
    assert b"\\u0000" not in packed.replace(b"\\\\", b"")
    format_time(getattr(entry, "at", None))


def check_session(provider, session_id):
    provider.extent(session_id)
    check_entry(provider.beside(session_id))
    steps = steps_of(provider.reader(session_id))
    for entry in (entry for step in steps for entry in step.entries):
        check_entry(entry)
    if steps:
        (again := provider.reader(session_id)).seek(steps[len(steps) // 2].after)
        later = [step.after for step in steps_of(again)]
        assert later[-1:] in ([], [steps[-1].after])
    provider.reader(session_id).seek_openings(0)
    (reader := provider.reader(session_id)).seek_end(with_jobs=True)
    provider.presence(session_id, time.monotonic(), reader.turns, prompts=True)
    located, _ = (reader := provider.reader(session_id)).scan()
    list(reader.fetch([each.locator for each in located]))


@pytest.mark.parametrize("agent", AGENTS)
@fuzz(20)
@given(st.data())
def test_a_reader_gives_sound_entries_or_a_gap(new_box, agent, data):
    names = [name for name in NAMES + SAMPLES if name.startswith(f"{agent}/")]
    lay_out(data.draw(st.sampled_from(names)), box := new_box())
    files = sorted(path for path in box.home.rglob("*") if path.is_file() and path.stat().st_size)
    for path in files:
        if data.draw(st.integers(0, 3)):
            (change_database if path.suffix == ".db" else change_file)(path, data.draw)

    roster = Roster(Home(box.state))
    roots = [root for root in roster.default_roots(Caller(str(box.home))) if root[0] == agent]
    for provider in roster.at(roots):
        provider.refresh_all(time.monotonic())
        for session_id in provider.files:
            with suppress(Gap, OSError):
                check_session(provider, session_id)
    shutil.rmtree(box.home)
