"""Those who send signals."""

import time

from campaign.history import Fact, Posted
from campaign.world import call

_LARGE_BODY = 9000  # More than a page, so that a full disk refuses it.
_SENDS_PER_RELAY = 200


class Sender:
    """It repeats some of the sends that have a key, as one who is unsure would."""

    def __init__(self, world, face, channels, slowness):
        self._world, self._channels, self._name = world, channels, f"{face} sender"
        self._send = {"shell": self._by_shell, "mcp": self._by_mcp}[face]
        self._random = world.random(self._name)
        self._number, self._mcp = 0, None
        world.repeat(
            self._step, lambda: self._random.expovariate(1 / world.pace / slowness), posts=True
        )

    def _step(self):
        self._number += 1
        text, channel = f"{self._name} {self._number}", self._random.choice(self._channels)
        key = self._random.choice([None, text])
        body = text + " " * self._random.choice([0, 0, _LARGE_BODY])
        for _ in range(self._random.choice([1, 2]) if key else 1):
            began = time.monotonic()
            sent = self._world.attempt(self._name, "send", lambda: self._send(channel, body, key))
            receipt = (True, sent["signal_id"], sent["duplicate"]) if sent else (False,)
            fact = Fact(channel, "signal", text)
            self._world.history.append(Posted(began, time.monotonic(), fact, *receipt))

    def _by_shell(self, channel, body, key):
        return self._world.run("signal", channel, body, *(("--key", key) if key else ()))

    def _by_mcp(self, channel, body, key):
        if self._mcp and self._number % _SENDS_PER_RELAY == 0:
            self._mcp.server.close()
            self._mcp = None
        self._mcp = self._mcp or self._world.mcp()
        keyed = {"idempotency_key": key} if key else {}
        return call(self._mcp, "send_session_signal", channel=channel, body=body, **keyed)
