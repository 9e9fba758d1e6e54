import gc
import os
import shutil
import signal
import tempfile

import pytest
from harness import Box, ClaudeActor, CodexActor
from harness.conditions import NEEDS_LINUX
from harness.engine import Engine
from harness.quick import Quick
from live.long_waits import LongWaits

from watchd.agents import CALLER_VARIABLES

# A shell starts a background job with SIGINT ignored, and every child would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True)
def home(monkeypatch):
    """No test sees a real home, or the session that runs the tests. Short, to fit a socket."""
    path = os.path.realpath(tempfile.mkdtemp(prefix="ccw-"))
    for name in list(os.environ):
        is_an_agents = name.startswith(("CLAUDE", "CODEX", "CCWATCH", "CURSOR", "SANDBOX"))
        if is_an_agents or name in CALLER_VARIABLES:
            monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", path)
    yield path
    shutil.rmtree(path, ignore_errors=True)


@pytest.fixture
def box(home):
    with Box(home) as box:
        yield box


@pytest.fixture(scope="session")
def lasting_home():
    with tempfile.TemporaryDirectory(prefix="ccw-") as path, Box(os.path.realpath(path)) as box:
        yield box.home


@pytest.fixture
def warm_box(lasting_home):
    """Its daemon serves test after test, which spares each the start. Never end or upset it."""
    with Box(lasting_home, shared=True) as box:
        yield box


@pytest.fixture
def channel():
    return f"ch-{os.urandom(4).hex()}"


@pytest.fixture
def engine(box):
    return Engine(box)


@pytest.fixture
def claude(box):
    return ClaudeActor(box)


@pytest.fixture
def codex(box):
    return CodexActor(box)


@pytest.fixture(params=["claude", "codex"])
def agent(request):
    return request.getfixturevalue(request.param)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    """CI installs all that any test needs, so there a skip would hide something."""
    report = yield
    if report.skipped and item.config.getoption("--no-skips"):
        report.outcome, report.longrepr = "failed", f"Skipped: {report.longrepr[-1]}"
    return report


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """What is collected stays for the whole run, so the garbage collector need not visit it."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.enable()


def pytest_collection_modifyitems(config, items):
    """A run on the macOS module leaves out what needs Linux, and so can forbid other skips."""

    def needs_linux(item):
        marks = item.iter_markers("skipif")
        return any(mark.args[0] and mark.kwargs["reason"] == NEEDS_LINUX for mark in marks)

    if left_out := set(filter(needs_linux, items)):
        config.hook.pytest_deselected(items=list(left_out))
        items[:] = [item for item in items if item not in left_out]


def pytest_addoption(parser):
    parser.addoption("--no-skips", action="store_true", help="fail a test that would be skipped")
    parser.addoption("--quick", action="store_true", help="run only tests that start no process")


def pytest_configure(config):
    config.pluginmanager.register(LongWaits(config))
    if config.getoption("--quick"):
        config.pluginmanager.register(Quick())
