"""Every agent's reader, on its own recordings with some of their values changed."""

import json
import math
import random
import re
import shutil
import sqlite3
import time
from contextlib import closing, suppress

import msgspec
import pytest
from fuzz.effort import fuzz
from fuzz.values import ODD_KEYS, ODD_SCALARS, places_in
from hypothesis import assume, given
from hypothesis import strategies as st
from providers.reading import steps_of
from providers.recorded import NAMES, RECORDINGS
from providers.samples import SAMPLES, Sample

from watchd.discovery.registry import ProviderRegistry
from watchd.model import Aside, Caller
from watchd.settings.paths import Home
from watchd.tail.marks import Gap
from watchd.util.times import format_time

AGENTS = sorted({name.partition("/")[0] for name in NAMES + SAMPLES})
#: They have what the recordings lack: teams, timers, workflows, denials and reviews.
CASES = [
    f"../cases/{agent}/{path.parent.name}"
    for agent in ("claude", "codex")
    for path in sorted(RECORDINGS.parent.glob(f"cases/{agent}/*/home"))
]


def lay_out(name, box):
    if name in SAMPLES:
        Sample(name).lay_out(box)
    else:
        shutil.copytree(RECORDINGS / name / "home", box.home, dirs_exist_ok=True)


class Vandal(random.Random):
    """Changes a share of all values at once, since most of them are read by no decoder."""

    share = 0.0

    def strikes(self):
        return self.random() < self.share

    def odd_value(self):
        scalar = self.choice(ODD_SCALARS)
        return self.choice([scalar] * 4 + [[], {}, [scalar], {self.choice(ODD_KEYS): scalar}])

    def changed(self, data):
        try:
            value = json.loads(data)
        except ValueError:
            return bytes(
                self.randrange(256) if self.strikes() and self.strikes() else b for b in data
            )
        for holder, key in list(places_in(value)):
            if self.strikes():
                holder[key] = self.odd_value()
                if isinstance(holder, dict) and self.random() < 0.2:
                    del holder[key]
        return json.dumps(value).encode()

    def change_file(self, path):
        data = path.read_bytes()
        parts = data.split(b"\n") if path.suffix == ".jsonl" else [data]
        if self.strikes():
            self.shuffle(parts)
        path.write_bytes(b"\n".join(self.changed(part) for part in parts))

    def change_database(self, path):
        tables = "SELECT name FROM sqlite_master WHERE type = 'table' AND sql NOT LIKE '%ROWID%'"
        with closing(sqlite3.connect(path)) as database, database:
            database.execute("PRAGMA synchronous=OFF")
            for (table,) in database.execute(tables).fetchall():
                for row in _rows(database, table).fetchall():
                    for column in row.keys()[1:]:
                        update = f'UPDATE "{table}" SET "{column}" = ? WHERE rowid = ?'
                        with suppress(sqlite3.IntegrityError, OverflowError, UnicodeEncodeError):
                            if (new := self._cell(row[column])) != row[column]:
                                database.execute(update, (new, row["cell"]))

    def _cell(self, old):
        if self.strikes():
            return self.choice([*ODD_SCALARS, b"\xff"])
        if isinstance(old, bytes):
            return self.changed(old)
        is_json = isinstance(old, str) and old.startswith("{")
        return self.changed(old.encode()).decode(errors="replace") if is_json else old


class Inflater(Vandal):
    """Makes every time too large."""

    def changed(self, data):
        return re.sub(rb"(?<=[: ])1[0-9]{12}(?=[,}\s])", b"9" * 400, data)

    def _cell(self, old):
        return math.inf if isinstance(old, int) and old > 10**12 else super()._cell(old)


def _rows(database, table):
    rows = database.execute(f'SELECT rowid AS cell, * FROM "{table}"')
    rows.row_factory = sqlite3.Row
    return rows


def check_entry(entry):
    """Each field has its declared type, and every face and store can take it."""
    entry = entry.entry if isinstance(entry, Aside) else entry
    packed = msgspec.json.encode(entry)
    msgspec.json.decode(packed, type=type(entry))
    assert b"\\u0000" not in packed.replace(b"\\\\", b"")
    format_time(getattr(entry, "at", None))


def check_session(provider, session_id):
    provider.extent(session_id)
    check_entry(provider.sidecar_details(session_id))
    steps = steps_of(provider.reader(session_id))
    for entry in (entry for step in steps for entry in step.entries):
        check_entry(entry)
    if steps:
        (again := provider.reader(session_id)).seek(steps[len(steps) // 2].after)
        later = [step.after for step in steps_of(again)]
        assert later[-1:] in ([], [steps[-1].after])
    provider.reader(session_id).seek_turn_starts(0)
    (reader := provider.reader(session_id)).seek_end(with_jobs=True)
    provider.liveness.presence(session_id, time.monotonic(), reader.turns, prompts=True)
    located, _ = (reader := provider.reader(session_id)).scan()
    list(reader.fetch([each.locator for each in located]))


@pytest.mark.parametrize("agent", AGENTS)
@fuzz(12)
@given(seed=st.integers(0, 2**32), share=st.sampled_from([0.01, 0.03, 0.1]))
def test_a_reader_gives_sound_entries_or_a_gap(new_box, agent, seed, share):
    vandal, box = Vandal(f"{seed} {share}"), new_box()
    vandal.share = share
    name = vandal.choice([name for name in NAMES + SAMPLES if name.startswith(f"{agent}/")])
    assume(checked_after(vandal, name, box))  # Hypothesis fails a test in which no example counts.


@fuzz(30)
@given(st.integers(0, 2**32), st.sampled_from([0.01, 0.03, 0.1]))
def test_jobs_and_teams_give_sound_entries_or_a_gap(new_box, seed, share):
    vandal = Vandal(f"{seed} {share}")
    vandal.share = share
    assume(checked_after(vandal, vandal.choice(CASES), new_box()))


@pytest.mark.parametrize("name", SAMPLES)
def test_numbers_beyond_any_float_are_no_fault(box, name):
    checked_after(Inflater(), name, box)


def checked_after(vandal, name, box):
    """How many sessions of that recording could still be read."""
    agent = name.split("/")[-2]
    lay_out(name, box)
    for path in sorted(path for path in box.home.rglob("*") if path.is_file()):
        (vandal.change_database if path.suffix == ".db" else vandal.change_file)(path)

    roster = ProviderRegistry(Home(box.state))
    roots = [root for root in roster.default_roots(Caller(str(box.home))) if root[0] == agent]
    checked = 0
    for provider in roster.at(roots):
        provider.refresh_all(time.monotonic())
        for session_id in provider.files:
            with suppress(Gap, OSError):
                check_session(provider, session_id)
                checked += 1
    shutil.rmtree(box.home)
    return checked
