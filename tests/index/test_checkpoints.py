"""A worker's log is copied into the main file by a thread."""

import threading

import pytest
from harness import until
from harness.box import PATIENCE

from watchd.index.storage import checkpoints
from watchd.index.storage.database import IndexDatabase
from watchd.settings.paths import Home

TEXT_BYTES = 1 << 20


@pytest.fixture
def database(tmp_path, monkeypatch):
    monkeypatch.setattr(checkpoints, "_DUE_PAGES", 100)
    database = IndexDatabase(Home(tmp_path / "state"))
    database.checkpoints_in_background = True
    yield database
    database.close()


def write(database):
    with database.writing() as db:
        db.execute("INSERT INTO prose (role, text) VALUES ('user', ?)", ("x" * TEXT_BYTES,))


def test_commits_go_on_while_the_disk_is_slow(database, monkeypatch):
    disk, checkpoint = threading.Event(), checkpoints._checkpoint
    monkeypatch.setattr(
        checkpoints, "_checkpoint", lambda db: disk.wait(PATIENCE) and checkpoint(db)
    )
    write(database)
    write(database)
    assert database.path.stat().st_size < TEXT_BYTES
    disk.set()
    until(lambda: database.path.stat().st_size > 2 * TEXT_BYTES, "the checkpoint")


def test_an_overdue_log_is_waited_for_and_starts_over(database, monkeypatch):
    monkeypatch.setattr(checkpoints, "_OVERDUE_PAGES", 100)
    for _ in range(5):
        write(database)
    assert (database.folder / "index.db-wal").stat().st_size < 2 * TEXT_BYTES
    assert database.path.stat().st_size > 5 * TEXT_BYTES
