"""What a shell command and an MCP server cost, with the daemon up."""

import statistics
import sys
import time

from harness import CodexActor, McpClient
from harness.box import CCWATCH

from benchmarks.measuring import Figure, at_work, in_turns, process, ratio, resident_megabytes


def measure(box):
    cursor = box.arm(at_work(CodexActor(box)).id)
    look = process(box, CCWATCH, "wait", cursor, "--timeout", "0", code=2)
    floor = process(box, sys.executable, "-c", "import click, socket, json")
    yield ratio("`wait --timeout 0` / importing its libraries", *in_turns(60, look, floor), 1.25)

    waiter = box.start("wait", cursor)
    box.await_waits(1)
    yield Figure("a blocked `wait`, resident", resident_megabytes(waiter.pid), 16, "MB")

    McpClient(box)  # The first has the daemon load the tools.
    times, sizes = zip(*(_spawn_and_list(box) for _ in range(30)), strict=True)
    yield Figure("`serve-mcp`, spawn to tools/list, p50", statistics.median(times), 100, "ms")
    yield Figure("`serve-mcp`, resident", max(sizes), 20, "MB")


def _spawn_and_list(box):
    began = time.perf_counter()
    mcp = McpClient(box)
    assert mcp.reply(mcp.request("tools/list"))["result"]["tools"]
    taken = (time.perf_counter() - began) * 1000, resident_megabytes(mcp.server.pid)
    mcp.server.close()
    return taken
