"""A writer's file: appended to in pieces, moved about, and audited at the end."""

import hashlib
import time

from campaign.history import Audited
from watchd.tail.inflated import zstd


class Transcript:
    def __init__(self, world, actor, random):
        self._world, self._actor, self._random = world, actor, random
        self._digest = hashlib.sha256()

    def lines_of(self, act):
        """What ``act`` would write."""
        with self._actor.draft() as draft:
            act()
        return bytes(draft).splitlines(keepends=True)

    def append(self, data):
        self._actor.append(data)
        self._digest.update(data)

    def append_line(self, line):
        """One in four comes in two pieces."""
        cut = self._random.randrange(len(line) * 4)
        self.append(line[:cut])
        if line[cut:]:
            time.sleep(self._random.uniform(0, 0.02))
            self.append(line[cut:])

    def move(self):
        """In one of the ways that lose nothing."""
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
        session = self._actor.id
        began, shown = time.monotonic(), self._world.run("show", session, "--json")
        said = tuple(each["text"] for each in shown["messages"] if each["role"] == "assistant")
        digests = self._digest, hashlib.sha256(self._actor.path.read_bytes())
        written, found = (digest.hexdigest() for digest in digests)
        self._world.history.append(Audited(began, time.monotonic(), session, written, found, said))
