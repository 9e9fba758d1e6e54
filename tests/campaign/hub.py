"""The hub in a campaign: its database, a second machine that waits through it, and their faults."""

import tempfile
import time
from contextlib import contextmanager

from harness import Box, until
from harness.postgres import Postgres, Wire

from campaign.history import Audited
from campaign.senders import Sender
from campaign.waiters import Blocker, Follower, LoneFollower
from campaign.world import PATIENCE, World

_CHANNELS = ["hub:near", "hub:far"]


class Peer:
    """The world as the second machine has it: the same history, and a home of its own."""

    start, run, mcp = World.start, World.run, World.mcp

    def __init__(self, world, home):
        self._world, self.box = world, Box(home)

    def __getattr__(self, name):
        return getattr(self._world, name)

    def attempt(self, actor, action, act):
        """What excuses a send through the hub does not excuse one within a machine."""
        return self._world.attempt(actor, "hub send" if action == "send" else action, act)


class ThroughHub:
    through_hub = True

    def _arm(self):
        """A machine that is too slow to answer is said to be, and its past may then fire."""
        while "does not answer" in str((armed := super()._arm()).get("warnings")):
            pass
        return armed


class HubFollower(ThroughHub, Follower):
    pass


class LoneHubFollower(ThroughHub, LoneFollower):
    pass


class HubBlocker(ThroughHub, Blocker):
    pass


class Hub:
    def __init__(self, world, sessions):
        tempfile.tempdir = str(folder := world.box.home.parent)  # It is removed with the world.
        self.postgres, self._world = Postgres(fsync="off"), world
        self.peer, self.wires = Peer(world, folder / "peer"), []
        database = self.postgres.create()
        for name, machine in (("home", world), ("peer", self.peer)):
            self.wires.append(wire := Wire(self.postgres.port))
            url = self.postgres.url(database, port=wire.port)
            machine.run("hub", "join", url, "--name", name, "--yes", "--json")
        world.run("hub", "sync", "--json")
        Sender(self.peer, "mcp", _CHANNELS, slowness=2)
        self.waiters = [
            HubFollower(self.peer, sessions, _CHANNELS),
            HubBlocker(self.peer, sessions[1:3], _CHANNELS[1:], until=["message", "done"]),
            LoneHubFollower(world, [], _CHANNELS, until=[]),
        ]
        # Before the work begins, since a machine that is behind with a session refuses arming.
        until(lambda: world.are_all_armed, "the hub's waiters to arm", PATIENCE)

    def audit(self):
        """The hub has each message once, and in order."""
        self._world.run("hub", "sync", "--json")
        for session in (writer.id for writer in self._world.writers):
            began, shown = time.monotonic(), self.peer.run("show", f"{session}@home", "--json")
            said = tuple(each["text"] for each in shown["messages"] if each["role"] == "assistant")
            self._world.history.append(Audited(began, time.monotonic(), session, "", "", said))


@contextmanager
def restart_database(world, random):
    world.hub.postgres.stop(crash=True)
    world.hub.postgres.start()
    yield


@contextmanager
def stop_database(world, random):
    world.hub.postgres.stop()
    yield
    world.hub.postgres.start()


@contextmanager
def cut_off_database(world, random):
    """From one machine or both. Their open connections stay silent for good."""
    wires = random.sample(world.hub.wires, random.choice([1, 2]))
    for wire in wires:
        wire.cut()
    yield
    for wire in wires:
        wire.mend()


FAULTS = (restart_database, stop_database, cut_off_database)
#: While one of these lasts, only the waiters that use no hub are owed anything. On a full disk
#: the daemon, which alone sends to the hub, may be unable to start.
HALTING = {"stop_database", "cut_off_database", "fill_disk"}
