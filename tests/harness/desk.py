"""The ``ccwatch`` command in the test's own process, for commands that need no daemon."""

import json
import os
from pathlib import Path
from typing import NamedTuple

from ccwatch_cli.app import run


class Done(NamedTuple):
    code: int
    out: str
    err: str


class Desk:
    """A user at a shell in ``~/app``, with an empty PATH. Far cheaper than a process a call."""

    def __init__(self, home, monkeypatch, capture):
        self.home, self._capture = Path(home), capture
        self.cwd, self.bin = self.home / "app", self.home / "bin"
        for folder in (self.cwd, self.bin):
            folder.mkdir(exist_ok=True)
        monkeypatch.chdir(self.cwd)
        monkeypatch.setenv("PATH", str(self.bin))
        monkeypatch.setenv("CCWATCH_DEBUG", "1")
        for name in ("XDG_CONFIG_HOME", "UV"):
            monkeypatch.delenv(name, raising=False)
        self.use_command(self.program("ccwatch", folder=self.home / "tools"), monkeypatch)

    def use_command(self, path, monkeypatch):
        self.command = str(path)
        monkeypatch.setattr("sys.argv", [self.command])

    def run(self, *args):
        return Done(run(list(args)), *self._capture.readouterr())

    def json(self, *args, code=0):
        done = self.run(*args, "--json")
        assert done.code == code, done
        return json.loads(done.out)

    def write(self, name, content):
        path = self.home / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    def program(self, name, script="", folder=None):
        path = self.write((folder or self.bin) / name, f"#!/bin/sh\n{script}\n")
        path.chmod(0o755)
        return path

    def snapshot(self):
        """Every path in the home, with its mode and its bytes or its link's target."""
        return {
            str(path.relative_to(self.home)): (path.lstat().st_mode, _content_of(path))
            for path in self.home.rglob("*")
        }


def _content_of(path):
    if path.is_symlink():
        return os.readlink(path)
    return path.read_bytes() if path.is_file() else None
