"""The real agents, a scripted model and the real ``ccwatch``, all in one throw-away home."""

import shutil
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest
from harness.box import CCWATCH, Box
from live.evidence import evidence_in
from rig import Claude, Codex, RigError, World
from rig.binaries import cache_dir
from rig.isolate import is_isolated

# Found now, because it lies in the real home, which no test sees.
AGENTS_CACHE = cache_dir()


@pytest.fixture
def world(monkeypatch):
    if not is_isolated():
        pytest.skip("real agents run only with no network: use `make test` on Linux")
    if not shutil.which("tmux"):
        pytest.skip("tmux is not installed")
    monkeypatch.setenv("RIG_CACHE", str(AGENTS_CACHE))
    with another_world() as world:
        yield world


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    """The home is deleted after the test, and a real agent may not do the same a second time."""
    report = yield
    if report.failed and report.when == "call" and (world := item.funcargs.get("world")):
        report.sections += evidence_in(world)
    return report


@contextmanager
def another_world():
    # Codex's sandbox may write under /tmp, which is not where a user's home lies.
    outside_tmp = tempfile.TemporaryDirectory(prefix="ccw-", dir="/var/tmp")
    with outside_tmp as parent, World(Path(parent).resolve() / "home") as world:
        programs = world.root / "bin"
        programs.mkdir()
        (programs / "ccwatch").symlink_to(CCWATCH)
        world.env["PATH"] = f"{programs}:{world.env['PATH']}"
        # Agents run commands in a login shell, which resets PATH.
        (world.home / ".profile").write_text(f"PATH={world.env['PATH']}\n")
        yield world


@pytest.fixture
def box(world):
    with Box(world.home, world.cwd, world.env) as box:
        yield box


@pytest.fixture
def claude(world, box):
    return with_ccwatch(Claude, world)


@pytest.fixture
def codex(world, box):
    return with_ccwatch(Codex, world)


def with_ccwatch(kind, world):
    try:
        agent = kind(world)
    except RigError as error:
        pytest.skip(str(error))
    agent.add_mcp_server("ccwatch", [CCWATCH, "serve-mcp"])
    return agent
