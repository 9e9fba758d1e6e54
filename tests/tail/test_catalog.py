"""A catalogue that goes by the kernel's events lists what a new one would, and looks at little."""

import os
import random
import shutil
import time
from contextlib import suppress
from pathlib import Path

import anyio
import pytest
from harness.conditions import linux_only

from watchd.tail.catalog import Catalog
from watchd.tail.folder_watches import FolderWatches, Follower

pytestmark = [pytest.mark.anyio, linux_only]


@pytest.fixture
async def watches():
    async with anyio.create_task_group() as tasks:
        yield FolderWatches(tasks)
        tasks.cancel_scope.cancel()


@pytest.fixture
async def watch(watches, monkeypatch):
    """Watches a catalogue's folders, wherever the temporary folder lies."""
    monkeypatch.setattr("watchd.system.events.reports_all", lambda _: True)
    watches.join(follower := Follower(lambda: None, 0))

    def watch(catalog):
        for folder in catalog.folders:
            with suppress(OSError):
                watches.watch(follower, folder)
        catalog.refresh(time.monotonic())

    return watch


def listed(top):
    catalog = Catalog(
        {str(top): 3}, lambda path: Path(path).name if path.endswith(".log") else None
    )
    catalog.refresh(time.monotonic())
    return catalog


def change_something(chance, base):
    def place():
        below = chance.choices("ab", k=chance.randrange(4))
        return base.joinpath(chance.choice(["up/top"] * 4 + ["out"]), *below)

    def file():
        return place() / f"{chance.randrange(3)}.log"

    def make():
        (path := file()).parent.mkdir(parents=True, exist_ok=True)
        path.touch()

    def link():
        place().symlink_to(place())

    changes = [
        *[make] * 5,
        link,
        lambda: file().unlink(),
        lambda: file().rename(file()),
        lambda: place().rename(place()),
        lambda: place().unlink(),
        lambda: shutil.rmtree(place()),
        lambda: (
            (base / "up").rename(base / f"old{chance.random()}") if chance.random() < 0.2 else 0
        ),
    ]
    with suppress(OSError):
        chance.choice(changes)()


@pytest.mark.parametrize("seed", range(10))
async def test_it_agrees_with_a_new_one_after_any_changes(tmp_path, watch, seed):
    chance, catalog, most = random.Random(seed), listed(tmp_path / "up/top"), 0
    for _ in range(150):
        for _ in range(chance.randrange(1, 5)):
            change_something(chance, tmp_path)
        catalog.refresh(time.monotonic())
        new = listed(tmp_path / "up/top")
        assert (catalog.files, catalog.folders) == (new.files, new.folders)
        most = max(most, len(new.folders))
        if chance.random() < 0.7:
            watch(catalog)
    assert most > 3


async def test_a_new_file_costs_no_look_at_the_old_ones(tmp_path, watch, monkeypatch):
    for number in range(100):
        (tmp_path / str(number)).mkdir()
        (tmp_path / "0" / f"{number}.log").touch()
    watch(catalog := listed(tmp_path))
    (new := tmp_path / "0" / "new.log").touch()
    looks = []
    with monkeypatch.context() as patch:
        for name in ("stat", "lstat", "scandir"):
            call = getattr(os, name)
            patch.setattr(os, name, lambda path, call=call: looks.append(path) or call(path))
        catalog.refresh(time.monotonic())
    assert catalog.files["new.log"] == (str(new),)
    assert sorted(looks) == [str(tmp_path), str(new.parent), str(new)]


async def test_more_changes_than_the_journal_holds(tmp_path, watches, watch):
    (tmp_path / "a").mkdir()
    watch(catalog := listed(tmp_path))
    (tmp_path / "a" / "first.log").touch()
    watches.changes_since(None)
    for number in range(5000):
        watches.note(str(tmp_path), str(number))
    catalog.refresh(time.monotonic())
    assert list(catalog.files) == ["first.log"]


async def test_a_network_file_system_is_not_trusted_to_report(tmp_path, watch, monkeypatch):
    monkeypatch.setattr("watchd.system.events.reports_all", lambda _: False)
    monkeypatch.setattr("watchd.system.linux.events.EventQueue.read", lambda _: [])
    (tmp_path / "a").mkdir()
    watch(catalog := listed(tmp_path))
    (tmp_path / "a" / "new.log").touch()
    catalog.refresh(time.monotonic())
    assert list(catalog.files) == ["new.log"]
