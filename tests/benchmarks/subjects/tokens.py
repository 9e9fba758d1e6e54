"""The bytes that each real agent's model gets of the tools, against 0.1.0's on the same history."""

import json
import sys

from harness import Box, McpClient
from harness.box import CCWATCH
from live.conftest import another_world
from live.installed import signed_in
from rig import until
from rig.driver import START_TIMEOUT
from rig.isolate import is_isolated
from rig.script import replies
from rig.support import SUPPORT

from benchmarks.corpus import Corpus
from benchmarks.measuring import Figure
from benchmarks.subjects.index_change import check_out

TOOLS_BYTES = 14_500
_QUESTION = "Why does the test return an error for this file?"


def measure(box):
    listed = (client := McpClient(box)).reply(client.request("tools/list"))
    yield Figure("tools/list", _size(listed), TOOLS_BYTES, "B")
    if not is_isolated():
        print("  The rest is left out: the real agents run only under `rig isolate`.")
        return
    corpus, user = Corpus.obtain(box, share=0.05), box.enter_context(Box(box.home / "user"))
    corpus.copy_to(user.home)
    released = f"PYTHONPATH={check_out(box.home / 'released')}", f"CCWATCH_HOME={box.home / 'old'}"
    # Both servers read the history in another home, to which the agents add nothing.
    env = ["env", "-i", *(f"{name}={value}" for name, value in user.env.items())]
    commands = {"now": [*env, CCWATCH], "then": [*env, *released, sys.executable, "-m", "cli"]}
    calls = {
        "list_recent_sessions": {},
        "search_sessions": {"query": corpus.queries["common"]},
        "recall": {"query": _QUESTION},
    }
    try:
        for command in commands.values():
            user.run("sync", program=command).check_returncode()
        for name in SUPPORT:
            yield from _figures(name, commands, calls)
    finally:
        user.run("daemon", "stop", program=commands["then"])


def _figures(name, commands, calls):
    with another_world() as world:
        agent = signed_in(name, world)
        for server, command in commands.items():
            agent.add_mcp_server(server, [*command, "serve-mcp"])
        steps = [(server, tool) for server in commands for tool in calls]
        script = " ".join(f"[[mcp {a}.{b} {json.dumps(calls[b])}]]" for a, b in steps)
        requests = until(lambda: _requests(agent, script, len(steps)), "the tools", START_TIMEOUT)
    shown = {step: each.tool_output for step, each in zip(steps, requests, strict=True)}
    for tool in calls:
        now, then = (len(shown[server, tool].encode()) for server in commands)
        note = f"{now:,} B against {then:,} B"
        yield Figure(f"{name}, {tool}", now / then, 0.5, "x", note)
    groups = requests[0].body.get("tools", ())
    tools = [tool for each in groups for tool in each.get("functionDeclarations", [each])]
    now, then = ([x for x in tools if server in x.get("name", "")] for server in commands)
    if "list_sources" in json.dumps(now):  # Other agents fetch a schema only when it is needed.
        note = f"against {sum(map(_size, then)):,} B"
        yield Figure(f"{name}, the schemas in each request", sum(map(_size, now)), None, "B", note)


def _requests(agent, script, calls):
    """Those that hold the calls' results. OpenCode 2 may begin before its servers are there."""
    # Claude Code has its model search for MCP tools, and the search waits for the servers.
    search = '[[tool ToolSearch {"query": "recall"}]] ' if agent.name == "claude" else ""
    prompt = f"Look, {len(agent.world.model.exchanges)}. {search}{script} [[say Seen.]]"
    agent.headless(prompt).communicate()
    steps = range(len(replies(prompt)))[-calls:]
    requests = [agent.world.requested(prompt, step) for step in steps]
    return all("session_id" in each.tool_output for each in requests) and requests


def _size(value):
    return len(json.dumps(value, separators=(",", ":"), ensure_ascii=False).encode())
