"""A Claude Code that sleeps on one wake after another, and is cleared or closed meanwhile."""

import json
import threading
import time
from contextlib import suppress
from functools import partial
from itertools import count

from harness import until
from harness.sleeper import Sleeper

from campaign.history import FellDue, Prompted
from campaign.world import PATIENCE, Relay


class Sleepers:
    """Each step goes as far as it can, so that no fault keeps a round from ending."""

    def __init__(self, world):
        self._world, self._random = world, world.random("sleeper")
        self._numbers, self._prompted, self._owed = count(), set(), set()
        self._name, self._sleeper = self._open(None)
        self._relay = Relay(world, self._sleeper.env)
        steps = self._steps()
        world.repeat(lambda: next(steps), lambda: 2 * world.pace, posts=True)

    def settle(self):
        """A wake that cannot be noted, as on a full disk, is owed once the faults are over."""
        with suppress(AssertionError):
            until(lambda: self._owed <= self._prompted, "the last wake", PATIENCE)

    def _steps(self):
        for number in count():
            channel, meanwhile = f"alarm-{number}", self._random.choice(["twin", "clear", "close"])
            cursor = (yield from self._call("arm", "wait_for_session", channel=channel))["cursor"]
            _, twin = self._open(self._sleeper.actor.id) if meanwhile == "twin" else (None, None)
            yield from self._call("wake", "request_wake", cursor=cursor, timeout="30d")
            yield
            if meanwhile == "clear":
                self._sleeper.clear()
                self._sleeper.actor.turn()
            elif meanwhile == "close":
                self._sleeper.actor.kill()
            began, signal = time.monotonic(), {"body": "Now.", "idempotency_key": channel}
            yield from self._call("send", "send_session_signal", channel=channel, **signal)
            if meanwhile == "close":
                self._name, self._sleeper = self._open(self._sleeper.actor.id)
            self._owed.add(cursor)
            self._world.history.append(FellDue(began, time.monotonic(), self._name, cursor))
            while cursor not in self._prompted:
                yield
            if twin:
                twin.actor.leave()
            else:  # The server is no child of the stand-in, so only its variables name its session.
                self._relay.restart(self._sleeper.env)

    def _call(self, action, tool, **arguments):
        """Again at each step, until it works."""
        act = partial(self._relay.call, tool, **arguments)
        while not (done := self._world.attempt("sleeper", action, act)):
            yield
        return done

    def _open(self, session_id):
        name = f"terminal-{next(self._numbers)}"
        sleeper = Sleeper(self._world.box, session_id, name)
        threading.Thread(target=self._listen, args=(name, sleeper), daemon=True).start()
        return name, sleeper

    def _listen(self, name, sleeper):
        while True:
            with sleeper.inbox.accept()[0] as sender, sender.makefile() as lines:
                messages = [each for each in map(json.loads, lines) if each["type"] == "user"]
            for message in messages:
                if message["session_id"] == sleeper.actor.id:  # Claude Code drops any other.
                    sleeper.actor.turn(prompt=(text := message["message"]["content"]))
                    now, cursor = time.monotonic(), text.split()[-1]
                    self._world.history.append(Prompted(now, now, name, cursor))
                    self._prompted.add(cursor)
