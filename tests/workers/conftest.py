import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

HERE = Path(__file__).parent


@pytest.fixture(autouse=True)
def program(box):
    """Puts `claude` on the PATH, and can add a shell script. All that they start is ended."""
    (folder := box.home / "bin").mkdir()
    box.env["PATH"] = f"{folder}:{box.env['PATH']}"

    def add(name, text, interpreter="/bin/sh"):
        (folder / name).write_text(f"#!{interpreter}\n{text}\n")
        (folder / name).chmod(0o755)

    finds_harness = f"import sys; sys.path.insert(0, {str(HERE.parent)!r})\n"
    add("claude", finds_harness + (HERE / "agent.py").read_text(), sys.executable)
    yield add
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.environ().get("HOME") == str(box.home):
                process.kill()


@pytest.fixture
def git(box):
    """Makes the box's directory a repository with one commit."""

    def git(*arguments):
        identity = "-c", "user.name=Someone", "-c", "user.email=someone@example.org"
        command = ["git", *identity, *arguments]
        return subprocess.check_output(command, cwd=box.cwd, env=box.env, text=True).strip()

    (box.cwd / "src").mkdir()
    (box.cwd / "src" / "app.py").touch()
    (box.cwd / ".gitignore").write_text("*.out\n")
    for step in (["init", "-qb", "main"], ["add", "."], ["commit", "-qm", "Start"]):
        git(*step)
    return git
