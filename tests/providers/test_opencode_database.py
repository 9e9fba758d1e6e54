"""OpenCode's database is read while it is written, cheaply, and without a trace."""

import sqlite3
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from unittest.mock import patch

import anyio
import pytest
from harness import until
from harness.opencode import OpenCodeStore
from providers.reading import EVERYTHING, history, told

from watchd.model import TurnEnd
from watchd.providers.kit.readers import foreign_db
from watchd.providers.opencode.provider import OpenCode
from watchd.tail.notify import Notifier


@pytest.fixture(params=[1, 2])
def store(box, request):
    return OpenCodeStore(box, request.param)


@pytest.fixture
def spy():
    """The tables that ccwatch's connections read, and the work that SQLite does for them."""
    seen, read = {"tables": set(), "steps": 0}, foreign_db.read

    def count_step():
        seen["steps"] += 1

    def authorize(action, table, *_):
        if action == sqlite3.SQLITE_READ:
            seen["tables"].add(table)
        return sqlite3.SQLITE_OK

    def watched(path, ask):
        def ask_in_view(db):
            db.set_authorizer(authorize)
            db.set_progress_handler(count_step, 10)
            return ask(db)

        return read(path, ask_in_view)

    with patch.object(foreign_db, "read", watched):
        yield seen


def test_a_wait_and_a_search_follow_an_owner_that_writes_and_checkpoints(box):
    store = OpenCodeStore(box, 1)
    store.db.executescript("PRAGMA synchronous=FULL; PRAGMA wal_autocheckpoint=20")
    session, answers = store.session(), [f"Answer {number}" for number in range(25)]
    follower = box.start("wait", "on", session.id, "--follow", "--until=turn_end")
    box.await_waits(1)

    with ThreadPoolExecutor() as pool:
        writing = pool.submit(lambda: [session.turn(answer=each) for each in answers])
        heard = []
        while len(heard) < len(answers):
            heard += [event["excerpt"] for event in follower.result()["events"]]
        writing.result()

    assert heard == answers
    assert box.json("search", "Answer 24", "--json")["sessions"][0]["session_id"] == session.id
    until(
        lambda: store.db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0] == 0,
        "a checkpoint that no reader holds up",
    )


def test_what_is_not_committed_is_not_seen(engine, store):
    session = store.session()
    cursor = engine.arm(session.id, until=EVERYTHING)
    store.holding = True
    session.turn()
    assert engine.look(cursor)["status"] == "waiting"

    store.commit()

    assert told(engine.look(cursor)["events"]) == ["Done", "[completed]"]


def test_a_write_to_a_log_is_cued_again_since_its_commit_shows_later(box):
    log = box.home / "any.db-wal"
    log.touch()

    async def count_cues():
        send, receive = anyio.create_memory_object_stream(100)
        with send, receive, anyio.fail_after(30):
            async with anyio.create_task_group() as tasks:
                Notifier(tasks).add(str(log), lambda: send.send_nowait("cue"))
                with log.open("ab") as file:
                    file.write(b"frame")
                cues = [await receive.receive() for _ in range(3)]
                tasks.cancel_scope.cancel()
        return cues

    assert anyio.run(count_cues) == ["cue"] * 3


def files_beside(path, unread=()):
    files = path.parent.iterdir()
    return {x.name: x.name in unread or (x.read_bytes(), x.stat().st_mtime_ns) for x in files}


CRASH = """
import os, sqlite3, sys
db = sqlite3.connect(sys.argv[1])
db.executescript(sys.argv[2])
db.executescript("PRAGMA journal_mode=WAL; CREATE TABLE only_in_the_log (x)")
os._exit(0)
"""


def left_by_a_crash(folder, earlier=""):
    path = folder / "any.db"
    subprocess.run([sys.executable, "-c", CRASH, path, earlier], check=True, env={})
    return path


@pytest.mark.parametrize(
    "spoil",
    [
        *(lambda log, size=size: log[:size] for size in (0, 31, 32, 33, 100)),
        *(lambda log, at=at: log[:at] + b"\xff" + log[at + 1 :] for at in (0, 3, 7, 9, 12, 24)),
        lambda log: bytes(len(log)),
    ],
)
def test_a_log_that_a_crash_has_cut_or_damaged_is_ignored_as_its_owner_would(tmp_path, spoil):
    path, log = left_by_a_crash(tmp_path, "CREATE TABLE earlier (x)"), tmp_path / "any.db-wal"
    log.write_bytes(spoil(log.read_bytes()))

    ours = foreign_db.read(str(path), foreign_db.tables_in)

    with closing(sqlite3.connect(path)) as owner:
        owner.text_factory = bytes
        assert ours == foreign_db.tables_in(owner) == {"earlier"}


def test_recovery_after_a_crash_is_left_to_the_owner(tmp_path):
    """OpenCode's server fails for good if it starts while another process recovers the log."""
    path = left_by_a_crash(tmp_path)
    before = files_beside(path)

    assert foreign_db.read(str(path), foreign_db.tables_in) == {"only_in_the_log"}
    assert files_beside(path) == before

    (tmp_path / "any.db-shm").unlink()  # A backup may leave it out.
    assert foreign_db.read(str(path), foreign_db.tables_in) == {"only_in_the_log"}


def test_the_log_of_a_linked_database_is_beside_its_target(tmp_path):
    path = left_by_a_crash(tmp_path)
    (link := tmp_path / "link.db").symlink_to(path)

    assert foreign_db.read(str(link), foreign_db.tables_in) == {"only_in_the_log"}
    assert foreign_db.stat_keys(str(link)) == foreign_db.stat_keys(str(path))


def test_an_owner_that_is_making_its_database_is_not_locked_out(tmp_path):
    def look_while_it_commits(database):
        tables = foreign_db.tables_in(database)
        owner.commit()
        return tables

    with closing(sqlite3.connect(path := tmp_path / "any.db", timeout=0)) as owner:
        owner.executescript("BEGIN; CREATE TABLE first (x)")
        assert foreign_db.read(str(path), look_while_it_commits) == {"first"}


@pytest.mark.parametrize("is_open", [True, False])
def test_nothing_is_changed_or_left_behind_and_no_secret_is_read(engine, store, spy, is_open):
    [session] = store.fill(1)
    if not is_open:
        store.db.close()

    # The owner is in this process, so it shares its writable map of the log's index.
    shared = {f"{store.path.name}-shm"}
    before = files_beside(store.path, shared)
    assert engine.call("search", query="Reply")["sessions"]
    assert history(engine, session.id)

    assert files_beside(store.path, shared) == before
    assert len(before) == (3 if is_open else 1)
    ours = {"session", "session_v2", "session_message", "message", "part", "event_sequence"}
    of_work, of_sqlite = {"session_inbox", "job"}, {"sqlite_master", "pragma_table_info"}
    assert {"event_sequence"} < spy["tables"] <= ours | of_work | of_sqlite


@pytest.mark.parametrize("version", [1, 2])
def test_a_waiter_works_no_harder_in_a_large_database_or_a_long_session(box, spy, version):
    def steps(size):
        store = OpenCodeStore(box, version, box.home / f"{size}/opencode/opencode.db")
        session, provider = store.fill(size)[0], OpenCode(str(store.path.parent))
        for _ in range(size):
            session.turn()
        reader = provider.reader(session.id)
        reader.seek_end()
        session.turn()
        spy["steps"] = 0
        assert len(reader.read((TurnEnd,))[0]) == 1
        return spy["steps"]

    assert steps(150) <= 1.2 * steps(2)


def test_the_index_is_told_exactly_which_sessions_changed(store):
    sessions, provider = store.fill(60), OpenCode(str(store.path.parent))
    token, first = provider.changes_since(None)

    def changed():
        nonlocal token
        token, ids = provider.changes_since(token)
        return set(ids)

    assert first is provider.sessions_affected_by(f"{store.path}-wal") is None
    assert changed() == set()
    sessions[0].prompt()
    complete = sessions[0].begin_reply("Soon")
    assert changed() == {sessions[0].id}
    complete(finish="stop")
    sessions[1].update(title="Renamed")
    new = store.session()
    provider.refresh(time.monotonic(), sessions[1].id)
    assert changed() == {sessions[0].id, sessions[1].id, new.id}
    with store.db:
        table = "session" if store.version == 1 else "session_v2"
        store.db.execute(f"DELETE FROM {table} WHERE id = ?", (sessions[2].id,))
    assert changed() == {sessions[2].id}
    assert len(provider.files) == 60
