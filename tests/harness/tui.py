"""The terminal UI under Textual's pilot, and in a real terminal."""

import asyncio
import os
import shutil
import subprocess
import time
from contextlib import asynccontextmanager

from textual.events import Key

from ccwatch_cli.tui.app import Tui
from ccwatch_cli.tui.listing import SessionLister
from harness.box import PATIENCE, until
from watchd.client.async_calls import AsyncBaseClient
from watchd.client.calls import BaseClient
from watchd.settings.config import Settings

_TMUX_FOLDER = os.path.dirname(shutil.which("tmux") or "/usr/bin/tmux")  # Homebrew has its own.
_NAMES = {"/": "slash", "?": "question_mark", " ": "space"}


class Viewer:
    def __init__(self, pilot):
        self.pilot, self.app = pilot, pilot.app

    @property
    def strips(self):
        return self.app.screen._compositor.render_strips()

    @property
    def text(self):
        return "\n".join(strip.text for strip in self.strips)

    def line_with(self, text):
        return next(strip.text for strip in self.strips if text in strip.text)

    def style_of(self, text):
        return next(x.style for strip in self.strips for x in strip if text in x.text)

    async def press(self, *keys):
        """Unlike the pilot's own, it does not wait for the whole process to be idle."""
        for key in keys:
            self.app.post_message(Key(_NAMES.get(key, key), key if len(key) == 1 else None))
            await self.pilot.pause(0)

    async def until(self, check, what):
        give_up = time.monotonic() + PATIENCE
        while not check():
            assert time.monotonic() < give_up, f"Timed out waiting for {what}:\n{self.text}"
            await asyncio.sleep(0.02)

    async def sees(self, *texts, without=()):
        def is_so():
            shown = self.text
            return all(x in shown for x in texts) and not any(x in shown for x in without)

        await self.until(is_so, f"{texts} without {without}")


@asynccontextmanager
async def viewing(size=(100, 24), query="", here=False):
    """In this process's home and directory."""
    calls = BaseClient()
    calls.face = "tui"
    async with AsyncBaseClient(calls) as client:
        app = Tui(SessionLister(client, here=here), Settings.load(client.home), query)
        async with app.run_test(size=size, notifications=True) as pilot:
            yield Viewer(pilot)


class Tmux:
    """A server of its own, which ends with the box."""

    def __init__(self, box, *command, env=None):
        self._box, self._env = box, box.env | (env or {})
        self._env["PATH"] += f":{_TMUX_FOLDER}"
        self("new-session", "-d", "-x", "120", "-y", "30", *command)
        box.callback(self, "kill-server", check=False)

    def __call__(self, *arguments, check=True):
        argv = "tmux", "-u", "-f", "/dev/null", "-S", self._box.home / "tmux.sock", *arguments
        options = {"env": self._env, "cwd": self._box.cwd, "timeout": PATIENCE}
        return subprocess.run(argv, capture_output=True, text=True, check=check, **options).stdout

    def sees(self, text):
        until(lambda: text in self("capture-pane", "-p"), repr(text))
