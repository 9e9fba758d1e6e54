"""The recordings of agents whose `expected.json` lists sessions, laid out whole or in steps."""

import json
import os
import shutil
import sqlite3
import time
from contextlib import closing, suppress
from importlib import import_module

from providers.recorded import RECORDINGS

SAMPLES = sorted(
    str(path.parent.relative_to(RECORDINGS))
    for path in RECORDINGS.glob("*/*/expected.json")
    if "sessions" in json.loads(path.read_text())
)


class Sample:
    def __init__(self, name):
        self.folder = RECORDINGS / name
        facts = json.loads((self.folder / "expected.json").read_text())
        self.provider, self.sessions = facts["provider"], facts["sessions"]
        self.subagents = facts.get("subagent_sessions", [])
        self.with_turns = self.sessions + [each for each in self.subagents if "turns" in each]
        self._ways = None
        with suppress(ModuleNotFoundError):
            self._ways = import_module(f"providers.growth.{self.provider}")

    def lay_out(self, box):
        """The finished store, as it is long after its last write."""
        getattr(self._ways, "lay_out", copy_home)(self, box)
        age(box)

    def grow(self, box):
        """Builds the same store from nothing, and yields after each change."""
        return getattr(self._ways, "grow", append_in_pieces)(self, box)


def copy_home(sample, box, without=()):
    for path in sorted((sample.folder / "home").rglob("*")):
        target = box.home / path.relative_to(sample.folder / "home")
        if path.is_file() and path not in without:
            target.parent.mkdir(parents=True, exist_ok=True)
            if path.suffix == ".sql":
                build_database(target.with_suffix(""), path.read_text())
            else:
                shutil.copyfile(path, target)


def build_database(path, script):
    with closing(sqlite3.connect(path)) as database:
        database.executescript(f"PRAGMA synchronous=OFF; {script}; PRAGMA journal_mode=WAL")


def append_in_pieces(sample, box):
    """Each line in two halves."""
    logs = [sample.folder / each["file"] for each in sample.sessions]
    copy_home(sample, box, without=logs)
    for log in logs:
        target = box.home / log.relative_to(sample.folder / "home")
        target.parent.mkdir(parents=True, exist_ok=True)
        for line in log.read_bytes().splitlines(keepends=True):
            for half in (line[: len(line) // 2], line[len(line) // 2 :]):
                with target.open("ab") as file:
                    file.write(half)
                yield


def age(box, seconds=3600):
    then = time.time() - seconds
    for path in box.home.rglob("*"):
        with suppress(FileNotFoundError):
            os.utime(path, (then, then))
