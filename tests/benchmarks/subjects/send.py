"""From a send to the waiter's wake, both connected."""

import time

from harness import CodexActor, McpClient

from benchmarks.measuring import Figure, at_work, connected, pause, percentile

SIGNALS = 300


def measure(box):
    sender, waiter = at_work(CodexActor(box)), at_work(CodexActor(box))
    for what, latencies in (("socket to `wait --follow`", _by_shell), ("MCP to MCP", _by_mcp)):
        times = list(latencies(box, sender, waiter))
        note = f"p99 {percentile(times, 99):.1f} ms"
        yield Figure(f"{what}, p50", percentile(times, 50), 5, "ms", note)


def _by_shell(box, sender, waiter):
    call = connected(box, sender.env)
    follower = box.start("wait", "on", "--channel", "shell", "--follow", env=waiter.env)
    box.await_waits(1)
    for body in map(str, range(SIGNALS)):
        pause(0.02)
        began = time.perf_counter()
        call("signal", channel="shell", body=body)
        result = follower.result()
        yield (time.perf_counter() - began) * 1000
        assert [event["body"] for event in result["events"]] == [body]
    follower.close()


def _by_mcp(box, sender, waiter):
    sending, waiting = McpClient(box), McpClient(box)
    as_sender, as_waiter = {"threadId": sender.id}, {"threadId": waiter.id}
    result = waiting.call("wait_for_session", as_waiter, channel="mcp")
    for body in map(str, range(SIGNALS)):
        wait = waiting.begin("wait_for_session", as_waiter, cursor=result["cursor"])
        pause(0.02)
        began = time.perf_counter()
        send = sending.begin("send_session_signal", as_sender, channel="mcp", body=body)
        result = waiting.outcome(wait)
        yield (time.perf_counter() - began) * 1000
        assert [event["signal_id"] for event in result["events"]] == [
            sending.outcome(send)["signal_id"]
        ]
