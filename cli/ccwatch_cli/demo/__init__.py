"""``ccwatch demo``: the real commands and daemon, on recordings that are played live.

``home/`` holds what the real agents wrote while a scripted model answered them.
"""

import json
import os
import re
import shlex
import subprocess
import tempfile
import time
from itertools import zip_longest
from pathlib import Path
from threading import Thread

import click

from ccwatch_cli.display import styled
from ccwatch_cli.output import say
from ccwatch_cli.waiting.tail import describe
from watchd.client import control
from watchd.client.connection import PYTHON
from watchd.errors import Unavailable
from watchd.model import format_time
from watchd.settings.paths import Home

_RECORDINGS = Path(__file__).with_name("home")
_RECORD_SECONDS = 0.1
_ID_CHARACTERS = 36


@click.command()
def demo() -> None:
    """Wait on two recorded sessions as they are played live, in a temporary home."""
    with tempfile.TemporaryDirectory(prefix="ccwatch-demo-") as folder:
        home = _DemoHome(Path(folder))
        try:
            _run_steps(home)
        finally:
            control.stop(Home(home.state))


def _run_steps(home: "_DemoHome") -> None:
    recordings = sorted(_RECORDINGS.rglob("*.jsonl"))
    ids = [path.stem[-_ID_CHARACTERS:] for path in recordings]

    _narrate("Two agents are about to start. Arm a watch on both, so that nothing is missed.")
    cursor = home.run("wait", "arm", *ids, "--expect", "--until", "message,done")

    _narrate("They write their transcripts. Each event comes as soon as it is written.")
    with home.start("wait", cursor, "--follow", "--timeout", "30") as follower:
        assert follower.stdout is not None
        player = Thread(target=home.play, args=(recordings,), daemon=True)
        player.start()
        ended = 0
        for event in (event for line in follower.stdout for event in json.loads(line)["events"]):
            say(describe(event))
            if event["kind"] == "done":
                ended += 1
            if ended == len(ids):
                follower.terminate()
    player.join()
    if ended != len(ids):
        raise Unavailable("The demo's work did not end. `ccwatch doctor` may show why.")

    _narrate("A latecomer still gets the answer, as JSON, with an exit code that a script can use.")
    home.run("wait", "on", ids[0], "--since", "prompt", "--check", "--timeout", "0")

    _narrate("Agents can also signal each other. A signal is on disk before it is acknowledged.")
    cursor = home.run("wait", "arm", "--channel", "review")
    home.run("signal", "review", "Approved")
    home.run("wait", cursor, "--timeout", "0")

    _narrate("That home is now removed. `ccwatch install` gives your own agents these tools.")


def _narrate(text: str) -> None:
    say(styled(f"\n# {text}", bold=True))


class _DemoHome:
    def __init__(self, path: Path) -> None:
        self.state = path / ".ccwatch"
        self._path = path

    def start(self, *arguments: str) -> "subprocess.Popen[str]":
        shown = ("CURSOR" if each.startswith("cw1_") else each for each in arguments)
        say(styled(f"$ ccwatch {shlex.join(shown)}", fg="cyan"))
        return subprocess.Popen(
            [*PYTHON, "-m", "ccwatch_cli", *arguments],
            env={"HOME": str(self._path), "PATH": os.defpath},
            stdout=subprocess.PIPE,
            encoding="utf-8",
        )

    def run(self, *arguments: str) -> str:
        command = self.start(*arguments)
        say(output := command.communicate()[0].strip())
        if command.returncode:
            raise Unavailable("A step of the demo failed. `ccwatch doctor` may show why.")
        return output

    def play(self, recordings: list[Path]) -> None:
        paths = [self._path / f".{each.relative_to(_RECORDINGS)}" for each in recordings]
        for records in zip_longest(*(each.read_bytes().splitlines(True) for each in recordings)):
            time.sleep(_RECORD_SECONDS)
            now = f'"timestamp":"{format_time(time.time())}"'.encode()
            for path, record in zip(paths, records, strict=True):
                path.parent.mkdir(parents=True, exist_ok=True)
                with path.open("ab") as transcript:
                    transcript.write(re.sub(rb'"timestamp":"[^"]*"', now, record or b""))
        # The list of live sessions, empty as Claude Code leaves it when it exits.
        (self._path / ".claude/sessions").mkdir()
