"""A fault in one agent's code, met in a task that every wait shares, ends nothing else."""

import gc

import anyio
import pytest

from watchd.discovery.changes import ChangeWatcher
from watchd.providers.pi.provider import Pi
from watchd.tail.notify import Notifier
from watchd.watch.subscriptions import FolderSubscription

pytestmark = pytest.mark.anyio


def fail(*_):
    raise TypeError


class Faulty(Pi):
    refresh = fail


@pytest.mark.parametrize("task", ["layout", "probe", "watcher"])
async def test_listeners_are_told_to_look_for_themselves(tmp_path, task):
    provider, told = Faulty(str(tmp_path)), anyio.Event()
    with anyio.fail_after(30):
        async with anyio.create_task_group() as tasks:
            notifier = Notifier(tasks)
            if task == "layout":
                FolderSubscription(provider, notifier, tasks).listen(told.set, "any")
            elif task == "probe":
                notifier.subscribe(told.set).follow(frozenset({fail}))
            else:
                tasks.start_soon(ChangeWatcher(provider, notifier, lambda _: told.set()).run)
            await told.wait()
            tasks.cancel_scope.cancel()


def test_a_wait_that_is_over_leaves_no_source_to_the_garbage_collector(engine, agent):
    cursor = engine.arm(agent.turn().id, channels=["news"])

    def count():
        return sum(type(each).__name__ == "SessionSource" for each in gc.get_objects())

    gc.collect()
    gc.disable()
    try:
        before = count()  # An earlier test's engine may still have some.
        for _ in range(10):
            engine.look(cursor)
        left = count() - before
    finally:
        gc.enable()
    assert left < 5  # A thread's last call may still hold one.
