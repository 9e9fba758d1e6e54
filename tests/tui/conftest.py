import os

import pytest


@pytest.fixture(autouse=True)
def at_the_terminal(box, monkeypatch):
    """The pilot runs in this process, so it gets the box's environment and no terminal's."""
    for name in [name for name in os.environ if not name.startswith("PYTEST")]:
        monkeypatch.delenv(name)
    tools = box.home / "bin"
    tools.mkdir()
    box.env["PATH"] = f"{tools}:{box.env['PATH']}"
    for name, value in (box.env | {"CCWATCH_NO_DAEMON": "1"}).items():
        monkeypatch.setenv(name, value)
    monkeypatch.chdir(box.cwd)


@pytest.fixture
def program(box):
    """Makes a program that notes its directory and arguments, and gives what reads that note."""

    def make(name, then=""):
        path, note = box.home / "bin" / name, box.home / f"{name}.ran"
        noting = f'printf "%s\\0" "$(pwd -P)" "$@" >{note}.new && mv {note}.new {note}'
        path.write_text(f"#!/bin/sh\n{noting}\n{then}\n")
        path.chmod(0o755)
        return lambda: note.exists() and note.read_bytes().decode().split("\0")[:-1]

    return make


@pytest.fixture
def hostile_directory(box):
    """Whatever takes its name for code leaves a file named `owned`."""
    name = "[red]a'b\"c $(touch owned)`touch owned`;#(touch owned) {command}\x1b]0;owned\x07\nz;"
    (directory := box.home / name).mkdir()
    yield directory
    assert list(box.home.rglob("owned")) == []
