"""Any real agent as a new user has it, and the steps that differ from one to another."""

import json
import sys
from contextlib import suppress
from pathlib import Path

import psutil
import pytest
import rig
from live.steps import hook_question, use_background_server
from rig import AGENTS, RigError, until
from rig.agents import GUARDED_COMMAND, GUARDED_SERVER
from rig.support import SUPPORT


def signed_in(name, world):
    """It is on PATH and trusts the project, and knows nothing of ccwatch."""
    try:
        agent = AGENTS[name](world)
    except RigError as error:
        pytest.skip(str(error))
    (world.root / "bin" / SUPPORT[name].provider).symlink_to(agent.binary)
    return agent


def install(box, *agents):
    """From here on the rig writes no settings, so the agents have only what `install` gave."""
    for agent in agents:
        agent.configure()
        agent.configure = lambda: None
    box.json("install", "--json")


def ask_before_commands(agent):
    """The other drivers are set to ask for the guarded command already."""
    if agent.name == "claude":
        agent.settings["permissions"]["allow"] = []
    elif agent.name == "codex":
        use_background_server(agent)


def add_guarded_server(agent):
    """An MCP server whose one tool, `echo`, the agent asks about."""
    probe, log = Path(rig.__file__).with_name("probe_mcp.py"), agent.world.root / "mcp.log"
    agent.add_mcp_server(GUARDED_SERVER, [sys.executable, str(probe), str(log)])
    agent.approved_tools[GUARDED_SERVER] = []


def guarded_call(agent, file):
    """A directive for a command that the agent asks about."""
    return f"[[{'escalate' if agent.name == 'codex' else 'sh'} {GUARDED_COMMAND} {file}]]"


def mcp_call(agent, tool, **arguments):
    """Its result is in the request for the script's next reply."""
    # Claude Code has its model search for MCP tools, and the search waits for the server.
    search = '[[tool ToolSearch {"query": "ccwatch"}]] ' if agent.name == "claude" else ""
    return f"{search}[[mcp ccwatch.{tool} {json.dumps(arguments)}]]"


def open_terminal(agent):
    if agent.name == "codex":
        question = hook_question(agent)
        question.press("Down", "Enter")
        settings = agent.world.home / ".codex/config.toml"
        until(lambda: "trusted_hash" in settings.read_text(), "Codex to note the answer")
        question.see(agent.ready_text)
        return question
    return agent.interactive()


def kill(agent, pid):
    """With its children and its server, any of which would go on with the work alone."""
    top = psutil.Process(pid)
    for process in [top, *top.children(recursive=True), *_servers(agent)]:
        with suppress(psutil.NoSuchProcess):
            process.kill()


def _servers(agent):
    files = {
        "codex": ".codex/app-server-daemon/daemon.pid",
        "opencode2": ".local/state/opencode/service.json",
    }
    paths = agent.world.home.glob(files[agent.name]) if agent.name in files else []
    return [psutil.Process(json.loads(path.read_text())["pid"]) for path in paths]
