"""Where a campaign runs: namespaces of its own, so that no fault reaches the machine."""

import json
import os
import random
import signal
import subprocess
import threading
import time
from contextlib import closing, suppress
from pathlib import Path

import psutil
from harness import Box, CodexActor, Command, McpClient
from harness.app_server import AppServer
from rig.isolate import isolated

from campaign.history import Failed
from campaign.installation import Installation

#: Longer than a client takes to give up on a frozen daemon and do without it.
PATIENCE = 90.0
_DISK = "128m"


def confined(command):
    """Nothing that it starts outlives it, and its mounts and inotify limits are its own."""
    return ["unshare", "--user", "--map-root-user", *isolated(command)]


def can_confine():
    with suppress(OSError):
        return subprocess.run(confined(["true"]), capture_output=True).returncode == 0
    return False


def _is_confined():
    """``unshare`` maps one user, where a machine or a container maps many."""
    return Path("/proc/self/uid_map").read_text().split()[2:] == ["1"] and os.getppid() == 1


class _PatientClient(McpClient):
    def receive(self, patience=PATIENCE):
        super().receive(patience)


class Relay:
    """An agent's MCP relay. One with an older protocol cannot reach the daemon, and says to restart
    the agent. So it is restarted when the protocol has changed.
    """

    def __init__(self, world, env=None):
        self._world, self._mcp = world, None
        self.restart(env)

    def restart(self, env):
        if self._mcp:
            self._mcp.server.close()
        self._protocol_changes = self._world.installation.protocol_changes
        self._env, self._mcp = env, self._world.mcp(env)

    def call(self, tool, **arguments):
        if self._world.installation.protocol_changes != self._protocol_changes:
            self.restart(self._env)
        return call(self._mcp, tool, **arguments)


class Refusal(Exception):
    """An error that ccwatch gave: its code and message."""


class World:
    def __init__(self, folder, seed, pace):
        """``pace`` is the mean pause of a writer, in seconds."""
        assert _is_confined(), "A campaign runs only through `python -m campaign`"
        self.seed, self.pace = seed, pace
        self.history = []
        self.installation = Installation(folder / "install")
        self.box = Box(folder / "home")
        self.box.state.mkdir()
        mount = ["mount", "-t", "tmpfs", "-o", f"size={_DISK},mode=700", "tmpfs", self.box.state]
        subprocess.run(mount, check=True)
        self.codex_server = AppServer(CodexActor(self.box))
        self.writers, self.waiters, self.hub, self.askers = [], [], None, None
        self._changed = threading.Condition()
        self._posting, self._is_open = 0, False

    @property
    def are_all_armed(self):
        return bool(self.waiters) and all(waiter.armed for waiter in self.waiters)

    @property
    def allows_posts(self):
        return self._is_open

    def random(self, name):
        return random.Random(f"{self.seed} {name}")

    def start(self, *arguments, env=None):
        argv = [*self.installation.program, *map(str, arguments)]
        return Command(argv, env=self.box.env | (env or {}), cwd=self.box.cwd)

    def run(self, *arguments):
        with closing(self.start(*arguments)) as command:
            return result_of(command, PATIENCE)

    def mcp(self, env=None):
        return _PatientClient(self.box, env=env, command=(*self.installation.program, "serve-mcp"))

    def daemons(self):
        return [each for each in self.box.background() if "run" in _arguments_of(each)]

    def workers(self):
        return [
            p for p in psutil.process_iter() if "watchd.index.ingest.worker" in _arguments_of(p)
        ]

    def attempt(self, actor, action, act):
        """What ``act`` gives, or None once its failure is in the history."""
        began = time.monotonic()
        try:
            return act()
        except Exception as error:
            code, message = error.args if isinstance(error, Refusal) else ("broke", repr(error))
            self.history.append(Failed(began, time.monotonic(), actor, action, code, message))
            return None

    def repeat(self, step, pause, *, posts=False):
        """Steps that post are held back during a lull."""

        def loop():
            while True:
                with self._changed:
                    self._changed.wait_for(lambda: self._is_open or not posts)
                    self._posting += posts
                self.attempt("the campaign", "step", step)
                with self._changed:
                    self._posting -= posts
                    self._changed.notify_all()
                time.sleep(pause())

        threading.Thread(target=loop, daemon=True).start()

    def allow_posts(self, allowed):
        with self._changed:
            self._is_open = allowed
            self._changed.notify_all()

    def await_last_posts(self):
        with self._changed:
            self._changed.wait_for(lambda: not self._posting)


def result_of(command, patience):
    if line := command.line(patience):
        return json.loads(line)
    if command.code() == -signal.SIGKILL:
        raise Refusal("killed", "")
    error = json.loads(command.process.stderr.read())
    raise Refusal(error["error"], error["message"])


def call(mcp, tool, patience=PATIENCE, **arguments):
    try:
        request = mcp.begin(tool, **arguments)
        while not mcp.answered(request):
            mcp.receive(patience)
    except (AssertionError, BrokenPipeError):
        with suppress(subprocess.TimeoutExpired):  # It is alive, and has not answered.
            if mcp.server.code() == -signal.SIGKILL:
                raise Refusal("killed", "") from None
        raise
    mcp.notifications.clear()
    if "error" in (result := mcp.outcome(request)):
        raise Refusal(result["error"], result["message"])
    return result


def _arguments_of(process):
    with suppress(psutil.Error):
        return process.cmdline()
    return []
