"""One client that stops reading, floods or sends rubbish holds up no other."""

import random
import select
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import psutil
import pytest
from harness import ClaudeActor, McpClient, until
from harness.conditions import altered
from harness.wire import Wire

from watchd.util.wire import frame

#: What one client may add to the daemon's memory.
CAP = 48 << 20
#: More than the daemon could hold under that cap.
FLOOD = 200_000


class Neighbour:
    """Well behaved, and in a position to say what the other has cost the daemon."""

    def __init__(self, box, channel):
        self._waiter, self._sender, self._channel = Wire(box).greet(), Wire(box).greet(), channel
        self._cursor = box.arm("--channel", channel)
        McpClient(box).call("wait_for_session", channel=channel)  # Loads the SDK.
        self._daemon = psutil.Process(box.daemon_status()["pid"])
        self._memory = self._daemon.memory_info().rss

    def is_served(self):
        self._waiter.send(self._waiter.request("wait", cursor=self._cursor))
        sent = self._sender.exchange(
            self._sender.request("signal", channel=self._channel, body="hi")
        )
        woken = self._waiter.receive()["result"]
        self._cursor = woken["cursor"]
        assert [event["signal_id"] for event in woken["events"]] == [sent["result"]["signal_id"]]
        assert self._daemon.memory_info().rss - self._memory < CAP
        return True


@pytest.fixture
def neighbour(warm_box, channel):
    return Neighbour(warm_box, channel)


def flood(wire, lines):
    """Without reading. True if the daemon stopped taking them, or hung up, before the last."""
    wire.socket.settimeout(1)
    try:
        for line in lines:
            wire.socket.sendall(line)
    except (TimeoutError, ConnectionError):
        return True
    return False


def as_mcp(wire):
    wire.send(wire.request("mcp"))
    hello = {"protocolVersion": "2025-11-25", "capabilities": {}}
    hello["clientInfo"] = {"name": "flood", "version": "1"}
    assert "result" in wire.exchange(rpc(0, "initialize", **hello))
    wire.send({"jsonrpc": "2.0", "method": "notifications/initialized"})
    return wire


def rpc(number, method, **params):
    return {"jsonrpc": "2.0", "id": number, "method": method, "params": params}


@pytest.mark.parametrize("kind", ["answered", "blocking", "rubbish"])
def test_a_flood_whose_answers_are_not_read_is_held_back(warm_box, neighbour, kind):
    rude = Wire(warm_box).greet()
    line = {
        "answered": frame(rude.request("whoami")),
        "blocking": frame(rude.request("wait", cursor=warm_box.arm("--mint-channel"))),
        "rubbish": b"\xff{" * 50 + b"\n",
    }[kind]
    assert flood(rude, [line * 100] * (FLOOD // 100))
    assert neighbour.is_served()


def test_requests_sent_ahead_are_answered_in_order(warm_box):
    eager = Wire(warm_box).greet()
    names = [f"{number}" for number in range(30)]
    eager.socket.sendall(b"".join(frame(eager.request("arm", channels=[name])) for name in names))
    assert [eager.receive()["result"]["targets"][0]["channel"] for _ in names] == names


def test_a_wait_ends_with_its_client_also_if_more_was_sent_ahead(box):
    daemon = box.start("daemon", "run", program=altered({"watchd.util.wire.PING_SECONDS": 0.05}))
    until(lambda: box.daemon_status()["pid"] == daemon.pid, "the daemon")
    rude = Wire(box).greet()
    rude.socket.sendall(frame(rude.request("wait", cursor=box.arm("--mint-channel"))) * 3)
    box.await_waits(1)
    rude.socket.shutdown(socket.SHUT_RDWR)
    box.await_waits(0)


def test_an_mcp_flood_whose_answers_are_not_read_is_cut_off(warm_box, neighbour):
    rude = as_mcp(Wire(warm_box).greet())
    assert flood(rude, (frame(rpc(number, "tools/list")) for number in range(1, FLOOD)))
    assert neighbour.is_served()


def test_calls_past_a_client_s_share_are_refused_and_the_rest_stand(box):
    few = altered({"ccwatch_mcp.call_limits.MOST_CALLS": 5})
    daemon = box.start("daemon", "run", program=few)
    until(lambda: box.daemon_status()["pid"] == daemon.pid, "the daemon")
    cursor, greedy = box.arm("--channel", "a"), McpClient(box)
    begin = partial(greedy.begin, "wait_for_session", cursor=cursor, max_wait_seconds=600)
    calls = [begin() for _ in range(5)]
    box.await_waits(5)

    assert "5 calls open" in greedy.outcome(begin())["message"]
    assert McpClient(box).call("send_session_signal", channel="a", body="b")["signal_id"]
    assert {greedy.outcome(call)["status"] for call in calls} == {"event"}
    assert greedy.outcome(begin())["status"] == "event"


def test_a_flood_of_random_bytes_that_is_still_running_delays_nobody(warm_box, neighbour):
    rude, enough = Wire(warm_box).greet(), threading.Event()
    noise = random.Random(1).randbytes(1 << 16)

    def shout():
        while not enough.is_set():
            readable, writable, _ = select.select([rude.socket], [rude.socket], [], 0.1)
            readable and rude.socket.recv(1 << 20)
            writable and rude.socket.send(noise)

    with ThreadPoolExecutor() as pool:
        shouting = pool.submit(shout)
        try:
            assert all(neighbour.is_served() for _ in range(10))
            assert shouting.running()
        finally:
            enough.set()


def test_a_follower_that_stops_reading_loses_nothing_and_holds_nobody_up(warm_box, neighbour):
    agent, rude = ClaudeActor(warm_box).turn(), Wire(warm_box).greet()
    answers = [f"{number:04}" * 100_000 for number in range(3)]  # Each fills the socket.
    cursor = warm_box.arm(agent.id, "--until", "turn_end")
    rude.send(rude.request("wait", cursor=cursor, full=True))
    polite = warm_box.start("wait", cursor, "--follow", "--full")
    for answer in answers:
        agent.turn(answer)
        assert [event["excerpt"] for event in polite.result()["events"]] == [answer]
        assert neighbour.is_served()

    for answer in answers:
        result = rude.receive()["result"]
        assert [event["excerpt"] for event in result["events"]] == [answer]
        rude.send(rude.request("wait", cursor=result["cursor"], full=True))


def test_clients_that_connect_and_say_nothing_or_half_a_line_hold_nobody_up(warm_box, neighbour):
    for number in range(200):
        Wire(warm_box).socket.sendall(b'{"protocol":' * (number % 2))
    assert neighbour.is_served()
