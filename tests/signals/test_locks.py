import sqlite3
from contextlib import closing

import anyio

from watchd.config import Home
from watchd.store.signals import SignalStore


async def test_a_read_waits_for_another_process_s_lock_and_lets_other_tasks_run(box):
    store, pages = SignalStore(Home(box.state)), []
    await store.send("id", "a", None, "body", None)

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
