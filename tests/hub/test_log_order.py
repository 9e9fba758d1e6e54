"""The order in which a session's own watches are merged into its log."""

import time

import anyio
from harness import CodexActor
from harness.engine import Engine
from msgspec.structs import replace

from watchd.hub.payloads import SentStatus
from watchd.hub.read import work
from watchd.hub.send.own_watch import EventWatch, WatchInputs
from watchd.hub.send.session_log import OwnTargets, SessionLog
from watchd.model import EventKind
from watchd.watch.cursor import NEVER, HubTarget


def test_a_works_end_stays_behind_the_unsent_events_of_an_earlier_turn(box):
    """The watch on `done` can take a killed turn for ended before the watch on events does."""
    worker = CodexActor(box).launch()
    worker.turn("The first answer.")
    worker.prompt("A task that is never finished.")
    local = Engine(box).local

    async def ask():
        scope, now = await local.service.known_scope(), time.monotonic()
        session, subscriptions = scope.find(worker.id, now), local.service._watches._subscriptions
        inputs = WatchInputs(session, scope, subscriptions, None, lambda: None)
        watch = EventWatch(inputs, scope.target_of(session, b""))
        with watch.source:
            await watch.read(now)
        done = replace(watch.unsent[-1].entry, kind=EventKind.DONE, turn_id=worker.turn_id)
        return len(watch.unsent), watch.has_passed(done)

    assert local.portal.call(ask) == (2, False)


def test_a_works_end_goes_before_later_turns_when_its_own_was_sent_before_a_restart(box):
    """Times would otherwise decide, and the clock may have been put back."""
    worker = CodexActor(box).launch().turn("The first answer.")
    first_turn, local = worker.turn_id, Engine(box).local

    async def ask():
        scope = await local.service.known_scope()
        session = scope.find(worker.id, time.monotonic())
        subscriptions = local.service._watches._subscriptions
        inputs = WatchInputs(session, scope, subscriptions, None, lambda: None)
        (reader := session.provider.reader(worker.id)).seek_end()
        worker.turn("The second answer.")
        watch = EventWatch(inputs, scope.target_of(session, reader.position))
        with watch.source:
            for _ in range(2):  # The first reading is held over, as when another watch is behind.
                await watch.read(time.monotonic())
        done = replace(watch.unsent[-1].entry, kind=EventKind.DONE, turn_id=first_turn)
        return watch.has_more, watch.has_passed(done)

    assert local.portal.call(ask) == (True, True)


def test_a_resume_between_two_watches_readings_gives_no_second_end(engine, claude, monkeypatch):
    """The watch on `done` still finds the process dead, and the one on events the next alive."""
    claude.launch().turn()
    claude.kill()
    read_events = EventWatch.read

    async def resume_and_read(self, _):
        claude.launch()
        await read_events(self, time.monotonic())

    async def last_status():
        scope = await engine.local.service.known_scope()
        session = scope.find(claude.id, time.monotonic())
        subscriptions = engine.local.service._watches._subscriptions
        inputs = WatchInputs(session, scope, subscriptions, None, lambda: None)
        targets = OwnTargets(scope.target_of(session, b""))
        with SessionLog(inputs, targets, SentStatus(), lambda text, _: text) as log:
            while not any(x.gone for x in (await log.read(time.monotonic())).status.works):
                await anyio.lowlevel.checkpoint()
            monkeypatch.setattr(EventWatch, "read", resume_and_read)
            return (await log.read(time.monotonic())).status

    status = engine.local.portal.call(last_status)
    assert status.state == "idle" and status.works[0].gone
    told = HubTarget(f"{claude.id}@build", b"", gone_from=NEVER)
    assert work.due_state(work.with_holder(told, status.works[0]), status.works[0]) is None
