"""Codex drops the middle of a long result, and its model must see every signal all the same."""

import json

import pytest
from harness import McpClient
from live.steps import PATIENCE

BODIES = [f"signal-{number}-" + "word " * 400 + f"end-{number}" for number in range(14)]
NEWEST = r"<seen (cw1_[\w-]+)>"


@pytest.mark.parametrize("way", ["tool", "installed tool", "shell"])
def test_the_model_sees_each_of_14_large_signals(box, world, codex, way):
    cursor, mcp = box.arm("--channel", "news"), McpClient(box)
    for body in BODIES:
        mcp.call("send_session_signal", channel="news", body=body)
    calls = 5
    if way == "installed tool":
        codex.mcp_servers.clear()
        codex.configure()
        box.json("install", "codex", "--json")
        codex.configure, calls = lambda: None, 2
    step = f'[[mcp ccwatch.wait_for_session {{"cursor": "{NEWEST}", "max_wait_seconds": 0}}]]'
    if way == "shell":
        step = f"[[sh ccwatch wait {NEWEST} --timeout 0]]"
    world.model.scripts["read"] = f"{step} " * calls + "[[say Read.]]"

    codex.headless(f"Read {cursor} [[play read]]").communicate(timeout=PATIENCE)

    seen = json.dumps(world.model.exchanges[-1].body)
    assert [seen.count(body) for body in BODIES] == [1] * 14
