"""The order in which a session's own watches are merged into its log."""

import time

from harness import CodexActor
from harness.engine import Engine
from msgspec.structs import replace

from watchd.hub.send.own_watch import EventWatch, WatchInputs
from watchd.model import EventKind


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
