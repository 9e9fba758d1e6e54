"""Those who wait, each through one face, and each from the cursor of its last result."""

import time
from contextlib import closing
from itertools import count

from harness.conditions import NO_DAEMON
from msgspec.structs import replace

from campaign.history import Answered, Armed, Fact
from campaign.world import PATIENCE, call, result_of

_EVERYTHING = ("message", "turn_end", "done", "idle", "blocked", "exit")
#: Every waiter is on `done`, which gives the first two. The last is a gap's reason.
_UNASKED = ("blocked", "background", "corrupt")
#: No timeout may come to the rescue of a wake that was missed.
_FOR_EVER = 7200
_RETRY_SECONDS = 0.2
_numbers = count()


class Waiter:
    #: Between two waits, in units of the world's pace.
    slowness = 0
    through_hub = False

    def __init__(self, world, sessions, channels, until=_EVERYTHING):
        self._world, self._sessions, self._channels = world, sessions, channels
        self._until = [*until, "signal"] if channels else list(until)
        #: The text of the last end that it was told, by its name, the target and the kind.
        self._last = {}
        self.name = f"{type(self).__name__}{next(_numbers)}"
        self._random = world.random(self.name)
        self.told, self.armed, self._process = set(), None, None
        self._cursor = self._first_cursor = None
        self._failed = False
        world.waiters.append(self)
        world.repeat(self._step, self._pause)

    @property
    def pid(self):
        return self._process.pid

    def kill(self):
        if process := self._process:
            process.process.kill()

    def replay(self, env):
        """All over again, in a new process."""
        name, cursor, status = f"{self.name} again {next(_numbers)}", self._first_cursor, None
        self._world.history.append(replace(self.armed, waiter=name, is_replay=True))
        began, options = time.monotonic(), ("--follow", "--through-gaps", "--timeout", 0)
        with closing(self._world.start("wait", cursor, *options, env=env)) as command:
            while status != "waiting":
                result = result_of(command, PATIENCE)
                self._record(name, began, cursor, result)
                status, cursor = result["status"], result["cursor"]

    def _pause(self):
        pause = self._random.uniform(0, 2 * self.slowness * self._world.pace)
        return _RETRY_SECONDS if self._failed else pause

    def _step(self):
        began, action = time.monotonic(), "wait" if self.armed else "arm"
        result = self._world.attempt(self.name, action, getattr(self, f"_{action}"))
        self._failed = result is None
        if result is None:
            self._drop_process()
            return
        if self.armed:
            self.told.update(self._record(self.name, began, self._cursor, result))
        else:
            self._first_cursor, targets = result["cursor"], (*self._sessions, *self._channels)
            kinds, now = (*self._until, *_UNASKED), time.monotonic()
            armed = Armed(began, now, self.name, targets, kinds, through_hub=self.through_hub)
            self._world.history.append(armed)
            self.armed = armed
        self._cursor = result["cursor"]

    def _record(self, name, began, cursor, result):
        told = [(self._fact_of(name, event), event["event_id"]) for event in result["events"]]
        if result["status"] not in ("event", "waiting"):
            reason = result.get("gap_reason", result["status"])
            told.append((Fact(result.get("gap_target", "").partition("@")[0], reason, ""), None))
        self._world.history.append(Answered(began, time.monotonic(), name, cursor, tuple(told)))
        return [fact for fact, _ in told]

    def _arm(self):
        channels = [f"--channel={channel}" for channel in self._channels]
        until = f"--until={','.join(self._until)}"
        return self._world.run("wait", "arm", *self._sessions, *channels, until, "--json")

    def _fact_of(self, name, event):
        """A death has no words of its own, so it is named after the end that was told before it."""
        target, kind = event.get("channel") or event["session_id"], event["kind"]
        text = event.get("body", event.get("excerpt", event.get("turn_id", ""))).rstrip()
        if kind == "exit":
            text = f"after {self._last.get((name, target, 'turn_end'))}"
        elif (outcome := event.get("outcome")) == "gone":
            text = f"gone after {self._last.get((name, target, 'done'))}"
        elif outcome:
            text = self._last[name, target, kind] = f"{outcome} {text}"
        return Fact(target, kind, text)

    def _drop_process(self):
        process, self._process = self._process, None
        if process:
            process.close()


class Follower(Waiter):
    env = None

    def _wait(self):
        self._process = self._process or self._world.start(
            "wait", self._cursor, "--follow", "--through-gaps", env=self.env
        )
        return result_of(self._process, None)


class LoneFollower(Follower):
    env = NO_DAEMON


class Looper(Waiter):
    """A new command for each result."""

    slowness = 5

    def _wait(self):
        self._drop_process()
        self._process = self._world.start("wait", self._cursor)
        return result_of(self._process, None)


class Blocker(Waiter):
    """Over MCP."""

    seconds = _FOR_EVER

    def _arm(self):
        return self._call(session_ids=self._sessions, channels=self._channels, until=self._until)

    def _wait(self):
        return self._call(cursor=self._cursor, max_wait_seconds=self.seconds)

    def _call(self, **arguments):
        if not self._process:
            self._mcp = self._world.mcp()
            self._process = self._mcp.server
        return call(self._mcp, "wait_for_session", None, **arguments)


class Poller(Blocker):
    """It is often told that nothing has happened, which must be true."""

    slowness, seconds = 1, 0
