"""Random sessions give the model's works, wherever a watch is armed and whenever it looks."""

import os
import random
import time
from unittest.mock import patch

import pytest
from fuzz.effort import fuzz
from fuzz.work_model import Told, expected, random_steps
from harness import ClaudeActor, CodexActor, works
from harness.engine import Engine
from hypothesis import Phase, given, note, settings
from hypothesis import strategies as st

WAITERS = 3
MIXES = (["done"], ["done"], ["done", "turn_end"], ["done", "message", "turn_end"])


class Player:
    """Writes steps by a clock of its own, with or without a process that can be seen."""

    def __init__(self, actor, *, is_seen):
        # No record may be older than the real process.
        self.actor, self.now, self.has_left = actor, time.time() + 600, False
        self._is_seen, self._jobs, self._is_queued = is_seen, {}, False

    def play(self, step):
        actor = self.actor
        self.now += step.value if step.what == "rest" else 0.01
        match step.what:
            case "prompt" | "notify":
                self._start_turn(step.value)
            case "say":
                actor.say(step.value)
            case "start_job":
                self._jobs[step.value] = step.kind
                works.start_job(actor, step.kind, step.value)
            case "end_job":
                works.end_job(actor, self._jobs.pop(step.value), step.value)
            case "enqueue" | "dequeue":
                self._is_queued = step.what == "enqueue"
                works.queue(actor, step.what)
            case "finish" | "fail":
                self._end_turn(step.value)
            case "leave":
                self._leave()
        if step.what != "rest":
            os.utime(actor.path, (self.now, self.now))

    def _start_turn(self, job):
        if self._is_seen and (self.has_left or not self.actor.process):
            self.actor.launch()
            self.now += 1
        self.has_left = False
        self._announce("busy")
        if job:
            works.notify(self.actor, self._jobs.pop(job), job)
        else:
            self.actor.prompt()

    def _end_turn(self, answer):
        if answer:
            works.end_turn(self.actor, answer, self._jobs.values())
        else:
            self.actor.fail()
        kinds = set(self._jobs.values())
        is_busy = self._is_queued or kinds - {"command", "timer"}
        self._announce("busy" if is_busy else "shell" if "command" in kinds else "idle")

    def _leave(self):
        if self.actor.provider == "claude":
            self.actor.write({"type": "cost-state", "sessionId": self.actor.id})
        if self._is_seen:
            self.actor.leave()
        self._jobs, self._is_queued, self.has_left = {}, False, True

    def _announce(self, status):
        if self._is_seen and self.actor.provider == "claude":
            self.actor.announce(status)


class Waiter:
    def __init__(self, chance, stops):
        self.armed_at = chance.choice(stops)
        later = [each for each in stops if each >= self.armed_at]
        share = chance.choice([0, 0.5, 1])
        self.looks = sorted({stops[-1], *(each for each in later if chance.random() < share)})
        self.request = {
            "since": chance.choice(["now", "next", "prompt", "start"]),
            "until": chance.choice(MIXES),
            "ignore_background": chance.random() < 0.3,
        }
        self.cursor, self.told = None, []
        #: Each cursor that it was given, with the looks and the events before it.
        self.given = {}

    def expects(self, steps, looks):
        return expected(steps, self.armed_at, looks, **self.request)


def drain(engine, player, cursor, ids):
    """The events, and the last cursor. `gone` rests on the process, of which the model is free."""
    events, rest = engine.drain(cursor)
    assert rest["status"] == "waiting"
    told = []
    for event in events:
        if event.get("outcome") == "gone":
            assert player.has_left
            continue
        told.append(Told(event["kind"], event.get("outcome"), event.get("excerpt")))
        key = event["kind"], event["turn_id"], event["kind"] == "message" and event["excerpt"]
        assert ids.setdefault(key, event["event_id"]) == event["event_id"]
    return told, rest["cursor"]


@pytest.mark.parametrize("kind", [ClaudeActor, CodexActor])
@settings(fuzz(20), phases=[Phase.generate])  # A smaller seed is no simpler.
@given(seed=st.integers(0, 1 << 32))
def test_every_waiter_is_told_the_models_works(new_box, kind, seed):
    chance, ids = random.Random(seed), {}
    steps = list(random_steps(chance, kind.provider))
    stops = [number for number, step in enumerate(steps, 1) if step.what == "rest"]
    waiters = [Waiter(chance, stops) for _ in range(WAITERS)]
    note("\n".join(f"{number} {step}" for number, step in enumerate(steps, 1)))
    # A short reach makes a reader rebuild its state as it would in a long file.
    reach = {"_FIRST_REACH_BYTES": chance.choice([300, 1 << 20]), "_REACH_GROWTH": 2}
    with (
        new_box() as box,
        patch("watchd.watch.state.HOLD_SECONDS", -1),
        patch("watchd.watch.waiting._OVERTIME_SECONDS", 0),  # The clock stands still in a wait.
        patch.multiple("watchd.providers.kit.readers.jsonl", **reach),
    ):
        engine, player = Engine(box), Player(kind(box), is_seen=chance.random() < 0.5)
        with patch("time.time", lambda: player.now):
            for number, step in enumerate(steps, 1):
                player.play(step)
                for waiter in waiters:
                    if number == waiter.armed_at:
                        waiter.cursor = engine.arm(player.actor.id, **waiter.request)
                        waiter.given[waiter.cursor] = [], []
                    if number in waiter.looks:
                        told, waiter.cursor = drain(engine, player, waiter.cursor, ids)
                        looks = [each for each in waiter.looks if each <= number]
                        waiter.told = waiter.told + told
                        assert waiter.told == waiter.expects(steps, looks), vars(waiter)
                        waiter.given[waiter.cursor] = looks, waiter.told
            engine.restart()
            for waiter in waiters:
                for cursor, (looks, before) in waiter.given.items():
                    rest, _ = drain(engine, player, cursor, ids)
                    whole = waiter.expects(steps, [*looks, len(steps)])
                    assert before + rest == whole, (looks, vars(waiter))
    assert len(set(ids.values())) == len(ids)
