"""`self` when one agent has started another."""

import math
import subprocess
import sys
from contextlib import ExitStack
from types import SimpleNamespace

import pytest

from watchd.model import Caller
from watchd.providers.presence import Claim
from watchd.watch.nearest_agent import nearest_claim

UNPLACED = math.inf


@pytest.fixture
def start(tmp_path):
    """Starts a process whose command line is that of an agent."""
    with ExitStack() as stack:

        def start(program, env):
            (script := tmp_path / program).write_text("print(flush=True); input()")
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
            process = subprocess.Popen([sys.executable, script], env=env, **pipes)
            stack.enter_context(process)
            stack.callback(process.kill)
            process.stdout.readline()
            return process.pid

        yield start


@pytest.mark.parametrize(
    ("above", "distances", "inherited", "wanted"),
    [
        (["pi", "claude"], {"pi": 1, "claude": 2}, None, "pi"),
        (["claude", "pi"], {"pi": 2, "claude": 1}, None, "claude"),
        # The inner agent shows no session.
        (["gemini", "claude"], {"claude": 2}, None, None),
        (["codex", "pi"], {"pi": 2}, None, None),
        (["pi", "pi"], {"pi": 2}, None, None),
        # It shows one only by a variable.
        (["opencode", "claude"], {"claude": 2, "opencode": UNPLACED}, None, "opencode"),
        (["claude", "pi"], {"pi": 2, "claude": UNPLACED}, None, "claude"),
        # The outer agent has left it to run alone, and only the variable remains.
        (["gemini"], {"claude": UNPLACED}, "claude", None),
        (["gemini"], {"claude": UNPLACED}, None, "claude"),
        # Codex's sandbox is a further process of its own program.
        (["codex", "codex", "pi"], {"codex": 2, "pi": 3}, None, "codex"),
    ],
)
def test_self_is_never_an_outer_agent(start, above, distances, inherited, wanted):
    env = {f"{name}_ID": f"of-{name}" for name in distances}
    given = {name: value for name, value in env.items() if name == f"{inherited}_ID"}
    ancestors = [start(program, given) for program in ("ccwatch", *above)]
    claims = [(SimpleNamespace(name=x), Claim(distances[x], f"of-{x}")) for x in distances]

    found = nearest_claim(claims, Caller("/", env=env), ancestors)

    assert (found and found[0].name) == wanted
