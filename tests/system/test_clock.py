"""Linux works out a process's start from the wall clock, so to set that forward moves it."""

import time

import pytest
from harness.conditions import linux_only
from harness.workers import Worker
from watch.scenes import HOUR, age, begin, bystander, only, quiet_state

from watchd.providers.presence import Activity, Presence
from watchd.watch.cursor import SessionTarget
from watchd.watch.work.process_ends import is_alive, with_holder

pytestmark = linux_only


def test_a_clock_that_is_set_forward_ends_no_codex_turn(engine, codex):
    """All that was written before the step is an hour old, and the process looks new."""
    codex.skew = -HOUR
    begin(codex)
    age(codex.lock_path, HOUR + 1)
    age(codex.path, HOUR)
    assert quiet_state(engine.look(engine.arm(codex.id, until=["idle", "turn_end"]))) == "running"


def test_nor_a_holder_that_was_old_when_it_was_first_seen(box, monkeypatch):
    pid, now = bystander(box).pid, time.time
    with monkeypatch.context() as before_the_step:
        before_the_step.setattr(time, "time", lambda: now() - HOUR)
        target = with_holder(SessionTarget("codex", b"id"), Presence(Activity.HELD, pid=pid))
    assert is_alive(target.work.holder)


@pytest.mark.parametrize("condition", ["done", "turn_end"])
@pytest.mark.parametrize("has_begun", [False, True])
def test_nor_an_old_process_that_was_named(engine, box, monkeypatch, condition, has_begun):
    worker, now = Worker(box, "pi", "Go."), time.time
    if has_begun:
        worker.begin()
    with monkeypatch.context() as before_the_step:
        before_the_step.setattr(time, "time", lambda: now() - HOUR)
        cursor = engine.arm(worker.name, until=[condition], expect=True)
    assert engine.look(cursor)["status"] == "waiting"
    if not has_begun:
        worker.begin()
    assert engine.look(cursor)["status"] == "waiting"
    worker.finish("Whole.")
    assert only(engine.wait(cursor), "outcome", "excerpt") == ("completed", "Whole.")
