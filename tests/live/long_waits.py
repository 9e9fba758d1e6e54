"""Has each agent wait over MCP for longer than its default timeout, beside the other tests.

That takes up to ten minutes of sleep. So a pytest plugin starts a process for each selected agent
as the run begins, and puts the tests that read their results last.
"""

import fcntl
import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
import traceback
from pathlib import Path

import pytest
from harness.box import Box
from live.conftest import AGENTS_CACHE, another_world
from live.installed import install, mcp_call, signed_in
from live.steps import GATED, at_work
from rig import until
from rig.driver import START_TIMEOUT
from rig.isolate import is_isolated
from rig.script import replies
from rig.support import SUPPORT

TEST = "test_a_wait_over_mcp_outlasts_the_agents_default_timeout"
#: The MCP SDKs' own default. It stands in where an agent's is hours.
USUAL_TIMEOUT = 60
MARGIN_SECONDS = 10
_FOLDER = "LONG_WAITS_FOLDER"


def timeout_of(name):
    return SUPPORT[name].tool_timeout or USUAL_TIMEOUT


def result_of(name, patience):
    path = Path(os.environ[_FOLDER], f"{name}.json")
    until(path.exists, f"the end of {name}'s wait", patience)
    return json.loads(path.read_text())


class LongWaits:
    """Only pytest's first process starts them, since a worker of xdist may end before they do."""

    def __init__(self, config):
        self._is_first = not hasattr(config, "workerinput")
        self._processes = {}
        if self._is_first:
            self._folder = os.environ[_FOLDER] = tempfile.mkdtemp(prefix="ccw-")

    @pytest.hookimpl(trylast=True)
    def pytest_collection_modifyitems(self, items):
        items.sort(key=lambda item: item.name.startswith(TEST))

    def pytest_collection_finish(self, session):
        if self._is_first and not session.config.option.collectonly:
            self._start([item.nodeid for item in session.items])

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_node_collection_finished(self, ids):
        self._start(ids)

    def _start(self, ids):
        env = {"PATH": os.environ["PATH"], "HOME": self._folder, "RIG_CACHE": str(AGENTS_CACHE)}
        env["PYTHONPATH"] = str(Path(__file__).parents[1])
        for name in SUPPORT.keys() - self._processes.keys():
            if any(each.endswith(f"{TEST}[{name}]") for each in ids) and is_isolated():
                command = [sys.executable, "-m", __name__, name, self._folder]
                self._processes[name] = subprocess.Popen(command, env=env)

    def pytest_unconfigure(self):
        for process in self._processes.values():
            process.terminate()
            process.wait()
        if self._is_first:
            shutil.rmtree(self._folder)


def _has_tools(agent):
    """OpenCode 2 begins a turn without waiting for its MCP servers."""
    agent.headless(prompt := f"Look. {mcp_call(agent, 'list_sources')} [[say Seen.]]").communicate()
    return "Unknown tool" not in agent.world.requested(prompt, 1).tool_output


def _wait_for_a_worker(name, folder):
    with another_world() as world, Box(world.home, world.cwd, world.env) as box:
        with (folder / "starting").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)  # All at once, they would starve the other tests.
            codex = signed_in("codex", world)
            codex.settings["model_providers"]["rig"]["stream_idle_timeout_ms"] = 3_600_000
            lead = codex if name == "codex" else signed_in(name, world)
            install(box, codex, lead)
            if name == "opencode2":
                until(lambda: _has_tools(lead), "OpenCode's server to connect", START_TIMEOUT)
            _, session = at_work(codex, GATED)
            call = mcp_call(lead, "wait_for_session", session_id=session, max_wait_seconds=3600)
            lead.headless(prompt := f"Wait for it. {call} [[say Over.]]")
            last = len(replies(prompt)) - 1
            world.replied(prompt, last - 1)
            until(
                lambda: box.daemon_status().get("waits") or world.model.find(prompt, last),
                "the call",
            )
        began = time.time()
        time.sleep(timeout_of(name) + MARGIN_SECONDS)
        world.model.gate("work").set()
        request = world.requested(prompt, last)
        return {"seconds": request.started - began, "shown": request.tool_output}


def _main(name, folder):
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that the world is closed.
    try:
        result = _wait_for_a_worker(name, folder)
    except BaseException:  # The test reports it.
        result = {"error": traceback.format_exc()}
    (draft := folder / name).write_text(json.dumps(result))
    draft.rename(folder / f"{name}.json")


if __name__ == "__main__":
    _main(sys.argv[1], Path(sys.argv[2]))
