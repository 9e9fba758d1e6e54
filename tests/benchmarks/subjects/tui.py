"""The terminal UI with 10,000 sessions, from a key to the bytes that reach a pseudo-terminal."""

import os
import random
import re
import select
import statistics
import subprocess
import termios
import time
from contextlib import ExitStack
from itertools import accumulate

from harness import ClaudeActor
from harness.box import CCWATCH, PATIENCE

from benchmarks.measuring import AGENTS, Figure, milliseconds, percentile, team

SESSIONS, LIVE, MESSAGES, PROJECTS = 10_000, 6, 20_000, 200
STARTS = 7
QUERIES = ("migration", "flaky test", "the error", "token refresh")
_COMMON = "the to and of in test file error with for is not".split()
#: Each is in about 400 sessions, and `the` is in nearly all.
_TOPICS = "flaky token refresh migration".split()
#: The background of a word that was found, in the dark theme.
_MARK = b"48;2;233;192;98"
_ANSWER = "## Step\n\n- {}\n- `done`\n\n```python\ndef check(x):\n    return x + 1\n```"


class Terminal(ExitStack):
    def __init__(self, box):
        super().__init__()
        self._screen, far = os.openpty()
        self.callback(os.close, self._screen)
        termios.tcsetwinsize(far, (40, 140))
        env = box.env | {"TERM": "xterm-256color", "COLORTERM": "truecolor"}
        ends = dict.fromkeys(("stdin", "stdout", "stderr"), far)
        process = subprocess.Popen([CCWATCH, "tui"], env=env, cwd=box.cwd, **ends)
        os.close(far)
        self.callback(process.wait)
        self.callback(process.kill)

    def answer(self, keys, awaited):
        """The milliseconds from those keys until those bytes."""

        def wait():
            os.write(self._screen, keys.encode())
            output, give_up = b"", time.monotonic() + PATIENCE
            while awaited not in output:
                assert time.monotonic() < give_up, f"No {awaited} after {keys!r}"
                if select.select([self._screen], [], [], 1)[0]:
                    output += os.read(self._screen, 1 << 16)

        return milliseconds(wait)

    def settle(self):
        while select.select([self._screen], [], [], 0.2)[0]:
            os.read(self._screen, 1 << 16)


def measure(box):
    write_history(box)
    assert box.start("sync").process.wait() == 0
    starts, openings, keys = [], [], []
    for round_number in range(STARTS):
        with Terminal(box) as terminal:
            starts.append(terminal.answer("", b"Marathon"))
            terminal.answer("j" * LIVE, b"20,000 messages")
            terminal.settle()
            openings.append(terminal.answer("\r", b"20,000 / 20,000"))
            terminal.answer("q", b"all projects")
            terminal.answer("/", b"go to match")
            # A word's first letter asks for nothing, so it goes with the second.
            for key in re.findall(r"(?:^| )..|.", QUERIES[round_number % len(QUERIES)]):
                terminal.settle()
                keys.append(terminal.answer(key, _MARK))
    yield Figure("start to a list of sessions", statistics.median(starts), 1000, "ms")
    note = f"p95 {percentile(keys, 95):.0f} ms, of {len(keys)}"
    yield Figure("search keystroke to results", statistics.median(keys), 100, "ms", note)
    yield Figure("opening 20,000 messages", statistics.median(openings), 500, "ms")


def write_history(box):
    chance = random.Random(0)
    words = _COMMON + ["".join(chance.choices("abdeiklmnorstu", k=8)) for _ in range(20_000)]
    words[400:400] = _TOPICS
    weights = list(accumulate(1 / (rank + 3) for rank in range(len(words))))

    def text(count):
        return " ".join(chance.choices(words, cum_weights=weights, k=count))

    for number in range(SESSIONS - LIVE - 1):
        agent = AGENTS[number % 2](box, cwd=box.home / f"project-{number % PROJECTS}")
        agent.skew = -600.0 * (number + 1)
        agent.turn(text(60), text(12)).turn(text(60), text(12))
    team(box, LIVE)
    marathon = ClaudeActor(box)
    with marathon.draft() as whole:
        for number in range(MESSAGES // 2):
            marathon.prompt(text(12) if number else "Marathon")
            marathon.finish(_ANSWER.format(text(30)))
    marathon.append(bytes(whole))
