import asyncio
import sqlite3
import sys
from contextlib import closing

import anyio
import pytest

from watchd.errors import InvalidArgument
from watchd.settings.paths import Home
from watchd.store.signals import SignalStore
from watchd.store.state import StateStore


async def test_a_read_waits_for_another_process_s_lock_and_lets_other_tasks_run(box):
    store, pages = SignalStore(Home(box.state)), []
    await store.send("id", "a", None, "body", lambda: None)

    async def read():
        pages.append(await store.read("a", 0, 50))

    with closing(sqlite3.connect(store.database.path, isolation_level=None)) as other:
        other.execute("BEGIN EXCLUSIVE")
        other.execute("UPDATE signals SET body = 'changed'")
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(read)
            await anyio.wait_all_tasks_blocked()
            assert pages == []
            other.execute("COMMIT")
    await store.database.close()
    assert [signal.body for signal in pages[0].signals] == ["changed"]


async def test_a_sender_is_found_with_nothing_locked_and_fails_only_its_own_send(box):
    store = SignalStore(Home(box.state))
    await store.create()

    def after_locking():
        with closing(sqlite3.connect(store.database.path, timeout=0)) as other:
            other.execute("BEGIN EXCLUSIVE")
        return "amy"

    def refuse():
        raise InvalidArgument("Nobody.")

    async def send_in_vain():
        with pytest.raises(InvalidArgument, match="Nobody"):
            await store.send("second", "a", None, "", refuse)

    async with anyio.create_task_group() as tasks:  # The last two share a commit.
        tasks.start_soon(store.send, "first", "a", None, "", after_locking)
        tasks.start_soon(send_in_vain)
        tasks.start_soon(store.send, "third", "a", None, "", lambda: "bob")
    signals = (await store.read("a", 0, 50)).signals
    assert [(each.id, each.sender) for each in signals] == [("first", "amy"), ("third", "bob")]
    await store.database.close()


@pytest.mark.parametrize(("by", "kept"), [("anyio", ["a", "b", "c"]), ("asyncio", ["c"])])
async def test_a_cancelled_transaction_is_whole_or_undone(box, by, kept):
    state, scope = StateStore(Home(box.state)), anyio.CancelScope()

    async def write_twice():
        with scope:
            async with state.database.transaction() as connection:
                await connection.execute("INSERT INTO roots VALUES ('a', x'')")
                scope.cancel() if by == "anyio" else task.cancel()
                await connection.execute("INSERT INTO roots VALUES ('b', x'')")

    await asyncio.wait([task := asyncio.create_task(write_twice())])
    await state.add_root("c", "")
    await state.database.close()
    with closing(sqlite3.connect(state.database.path)) as other:
        assert [name for (name,) in other.execute("SELECT provider FROM roots")] == kept


def test_a_store_that_is_never_closed_does_not_hang_the_exit(box):
    script = """if True:
        import asyncio
        from watchd.settings.paths import Home
        from watchd.store.state import StateStore
        asyncio.run((state := StateStore(Home.locate())).add_root("a", ""))"""
    done = box.run("-c", script, program=[sys.executable])
    assert (done.returncode, done.stderr) == (0, "")
