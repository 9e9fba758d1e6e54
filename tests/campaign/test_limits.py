"""Input past each stated limit is refused, for little work and under a cap on memory."""

import json
import resource
from contextlib import closing

import psutil
import pytest
from harness import McpClient
from harness.conditions import linux_only
from harness.wire import Wire

from watchd.client.connection import Connection
from watchd.errors import InvalidArgument
from watchd.settings.paths import Home
from watchd.util.wire import MAX_LINE_BYTES

pytestmark = linux_only

#: Nearly as much as one request can hold.
HUGE = "ab " * (MAX_LINE_BYTES // 3 - 1000)
MANY = [str(number) for number in range(400_000)]
#: What a refusal may cost the daemon. Its processor time does not depend on who else is running.
CAP, CPU_SECONDS = 96 << 20, 1.0

PAST_A_LIMIT = {
    "body": ("signal", {"channel": "a", "body": HUGE}),
    "channel": ("signal", {"channel": HUGE, "body": "b"}),
    "key": ("signal", {"channel": "a", "body": "b", "key": HUGE}),
    "sender": ("signal", {"channel": "a", "body": "b", "sender": HUGE}),
    "phrase": ("arm", {"sessions": ["x"], "phrase": HUGE}),
    "name": ("arm", {"channels": ["a"], "name": HUGE}),
    "session": ("arm", {"sessions": [HUGE]}),
    "sessions": ("arm", {"sessions": MANY}),
    "channels": ("arm", {"channels": MANY}),
    "condition": ("arm", {"sessions": ["x"], "until": [HUGE]}),
    "duration": ("arm", {"sessions": ["x"], "stalled": "1s" * 2_000_000 + "!"}),
    "date": ("list", {"after": "1s" * 2_000_000 + "x"}),
    "query": ("search", {"query": HUGE}),
    "pattern": ("search", {"query": "((a{999}){999}){999}", "mode": "regex"}),
    "question": ("recall", {"question": HUGE}),
    "label": ("anchor_new", {"label": HUGE}),
    "cursor": ("wait", {"cursor": "cw1_" + "A" * (MAX_LINE_BYTES - 1000)}),
}


def peak_memory(pid):
    with open(f"/proc/{pid}/status") as status:
        return next(int(line.split()[1]) << 10 for line in status if line.startswith("VmHWM"))


@pytest.fixture
def wire(warm_box):
    """Fails the test that costs the daemon too much."""
    wire, daemon = Wire(warm_box).greet(), psutil.Process(warm_box.daemon_status()["pid"])
    with open(f"/proc/{daemon.pid}/clear_refs", "w") as counters:
        counters.write("5")  # Forgets the peak so far.
    memory, seconds = peak_memory(daemon.pid), daemon.cpu_times().user
    yield wire
    assert peak_memory(daemon.pid) - memory < CAP
    assert daemon.cpu_times().user - seconds < CPU_SECONDS


@pytest.mark.parametrize("limit", PAST_A_LIMIT)
def test_the_largest_request_past_a_limit_gets_a_short_refusal(wire, limit):
    method, params = PAST_A_LIMIT[limit]
    refusal = wire.exchange(wire.request(method, **params))
    assert refusal["error"] == ("cursor_invalid" if limit == "cursor" else "invalid_argument")
    assert len(json.dumps(refusal)) < 1000


def test_too_many_targets_beside_a_cursor_are_refused_too(warm_box, wire):
    request = wire.request("wait", cursor=warm_box.arm("--mint-channel"), deadline=0)
    request["params"]["restated"] = {"sessions": MANY}
    assert wire.exchange(request)["error"] == "invalid_argument"


def test_a_line_with_no_end_is_refused_before_it_is_all_sent(wire):
    with pytest.raises(ConnectionError):
        wire.socket.sendall(bytes(4 * MAX_LINE_BYTES))
    assert "4 MiB" in wire.receive()["message"]


def test_a_client_does_not_take_its_own_long_request_for_a_lost_daemon(warm_box, wire):
    with closing(Connection(Home(warm_box.state))) as connection:
        with pytest.raises(InvalidArgument, match="4 MiB"):
            connection.call({}, "signal", {"body": "é" * MAX_LINE_BYTES})
        assert connection.call({}, "status", {})["running"]


@pytest.mark.parametrize("id_comes", ["first", "last"])
def test_the_relay_refuses_a_line_of_any_length_by_its_id_and_goes_on(warm_box, id_comes):
    mcp, own_id = McpClient(warm_box), b'"id":"long"'
    before = peak_memory(mcp.server.pid)
    mcp.write(b'{%s,"method":"tools/call",' % (own_id if id_comes == "first" else b'"a":1'))
    mcp.write(b'"params":{"id":7,"arguments":{"body":"')
    for _ in range(64):
        mcp.write(b"x" * (1 << 20))
    mcp.write(b'","id":8}},"jsonrpc":"2.0"%s}\n' % (b"," + own_id if id_comes == "last" else b""))

    assert "4 MiB" in json.dumps(mcp.reply("long"))
    assert peak_memory(mcp.server.pid) - before < 32 << 20
    assert mcp.call("wait_for_session", channel="a")["status"] == "armed"


def test_a_body_with_no_end_is_refused_under_a_cap_on_memory(warm_box, wire):
    def cap():
        resource.setrlimit(resource.RLIMIT_AS, (CAP, CAP))

    with open("/dev/zero", "rb") as endless:
        sender = warm_box.start("signal", "a", "-", stdin=endless, preexec_fn=cap)
    assert sender.code() == 1
    assert b"over 16 KiB" in sender.process.stderr.read()
