"""Those who give waiters something to hear: agents that write, and senders of signals."""

import hashlib
import threading
import time
from functools import partial
from itertools import count, zip_longest

from campaign.history import Audited, Fact, Posted
from campaign.world import call
from watchd.tail.inflated import zstd

_LARGE_BODY = 9000  # More than a page, so that a full disk refuses it.
_SENDS_PER_RELAY = 200


class Writer:
    """An agent whose process never dies and whose every turn completes."""

    def __init__(self, world, actor):
        self._world, self._actor = world, actor.launch()
        self.id, self.is_torn = actor.id, False
        self.name = f"{actor.provider}{len(world.writers)}"
        self._random = world.random(self.name)
        self._numbers = count()
        self._digest = hashlib.sha256()
        self._lock = threading.Lock()
        self._steps = self._turns()
        self._write(lambda: actor.prompt("Begin."))
        world.writers.append(self)
        world.repeat(self._step, lambda: self._random.expovariate(1 / world.pace), posts=True)

    def tear_line(self):
        """As a crash does. Only once, since one gap cannot be told from another."""
        with self._lock:
            self.is_torn = True
            began = time.monotonic()
            self._append(b'{"type":"assistant","message":{"content":"cut sho\n')
            self._note(began, "corrupt", "")

    def move(self):
        """In one of the ways that lose nothing."""
        with self._lock:
            old, way = self._actor.path, self._random.choice(["rename", "copy", "compress"])
            if way == "rename":
                new = old.parent.with_name(f"{self._random.randrange(10, 14)}") / old.name
                new.parent.mkdir(exist_ok=True)
                self._actor.path = old.rename(new)
                return
            data, copy = old.read_bytes(), self._world.box.home / "copy"
            packed = old.with_name(f"{old.name}.zst")
            if way == "compress" and self._actor.provider == "codex":
                packed.write_bytes(zstd.compress(data))
                old.unlink()
                time.sleep(self._random.uniform(0, 0.4))
            copy.write_bytes(data)
            copy.replace(old)
            packed.unlink(missing_ok=True)

    def audit(self):
        began, shown = time.monotonic(), self._world.run("show", self.id, "--json")
        said = tuple(each["text"] for each in shown["messages"] if each["role"] == "assistant")
        digests = self._digest, hashlib.sha256(self._actor.path.read_bytes())
        written, found = (digest.hexdigest() for digest in digests)
        self._world.history.append(Audited(began, time.monotonic(), self.id, written, found, said))

    def _step(self):
        with self._lock:
            next(self._steps)

    def _turns(self):
        actor = self._actor
        while True:
            self._announce("busy")
            for _ in range(self._random.randrange(3)):
                text = self._text()
                yield self._write(partial(actor.say, text), ("message", text))
                yield self._write(lambda: actor.result(actor.call("make"), "output " * 100))
            text = self._text()
            self._write(partial(actor.finish, text), ("message", text), ("completed", text))
            yield self._announce("idle")
            self._announce("busy")
            self._write(actor.prompt)

    def _text(self):
        return f"{self.name} says {next(self._numbers)}"

    def _announce(self, status):
        if self._actor.provider == "claude":
            now = time.time() + self._world.installation.clock_offset
            self._actor.announce(status, statusUpdatedAt=round(now * 1000))

    def _write(self, act, *facts):
        """One fact for each of the lines that ``act`` writes, if any has one."""
        self._actor.skew = self._world.installation.clock_offset
        with self._actor.draft() as draft:
            act()
        for line, fact in zip_longest(bytes(draft).splitlines(keepends=True), facts):
            began, cut = time.monotonic(), self._random.randrange(len(line) * 4)
            self._append(line[:cut])
            if line[cut:]:
                time.sleep(self._random.uniform(0, 0.02))
                self._append(line[cut:])
            if fact:
                self._note(began, *fact)

    def _append(self, data):
        self._actor.append(data)
        self._digest.update(data)

    def _note(self, began, kind, text):
        self._world.history.append(Posted(began, time.monotonic(), Fact(self.id, kind, text)))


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
