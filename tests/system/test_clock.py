"""Linux works out a process's start from the wall clock, so to set that forward moves it."""

import time

from harness.conditions import linux_only
from watch.scenes import HOUR, age, begin, bystander, quiet_state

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
