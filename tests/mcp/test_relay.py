import signal

import psutil
import pytest
from harness import CodexActor, McpClient, until
from harness.box import CCWATCH, is_running
from harness.conditions import altered, forbidden, obey_permissions
from harness.mcp import HANDSHAKE_ERA, STATELESS_ERA

WAIT, SEND = "wait_for_session", "send_session_signal"


def test_blocked_calls_of_both_eras_outlive_the_daemon(own_box, channel):
    clients = [McpClient(own_box, era) for era in (HANDSHAKE_ERA, STATELESS_ERA)]
    cursor = clients[0].call(WAIT, channel=channel)["cursor"]
    calls = [mcp.begin(WAIT, cursor=cursor, max_wait_seconds=600) for mcp in clients]
    cancelled = clients[0].begin(WAIT, cursor=cursor, max_wait_seconds=600)
    own_box.await_waits(3)
    clients[0].notify("notifications/cancelled", requestId=cancelled)
    own_box.await_waits(2)

    own_box.kill_daemon()
    own_box.await_waits(2)
    clients[1].call(SEND, channel=channel, body="still here")

    for mcp, call in zip(clients, calls, strict=True):
        assert [event["body"] for event in mcp.outcome(call)["events"]] == ["still here"]
    assert clients[0].reply(clients[0].request("ping"))["result"] == {}
    assert not clients[0].answered(cancelled)

    # With nothing owed, a daemon that is stopped stays so.
    own_box.run("daemon", "stop")
    assert own_box.background() == []


def test_the_tools_work_where_there_can_be_no_daemon(own_box):
    codex = CodexActor(own_box)
    codex.prompt()
    with forbidden([own_box.home]):
        mcp = McpClient(own_box, preexec_fn=obey_permissions)
        cursor = mcp.call(WAIT, session_id=codex.id, until="turn_end")["cursor"]
        call = mcp.begin(WAIT, cursor=cursor)
        refused = mcp.call(SEND, channel="c", body="x")
        codex.finish("Without a daemon.")
        result = mcp.outcome(call)
        mcp.begin(WAIT, cursor=result["cursor"], max_wait_seconds=600)
        mcp.server.process.stdin.close()

        assert (mcp.server.code(), mcp.server.process.stderr.read()) == (0, b"")
    assert result["events"][0]["excerpt"] == "Without a daemon."
    assert refused["error"] == "read_only"
    assert not own_box.state.exists()


def test_a_relay_that_had_to_do_without_the_daemon_returns_to_it(own_box, box, channel):
    with forbidden([own_box.home]):
        hasty = altered({"ccwatch_mcp.relay._RETRY_DAEMON_SECONDS": 0})
        mcp = McpClient(own_box, command=[*hasty, "serve-mcp"], preexec_fn=obey_permissions)
        assert mcp.call(SEND, channel=channel, body="x")["error"] == "read_only"
    McpClient(box)  # Which leaves a daemon there, with its tools loaded.
    own_box.state.symlink_to(box.state)

    mcp.reply(mcp.request("ping"))
    block(box, mcp, channel)


@pytest.mark.parametrize(
    ("tool", "arguments"),
    [("request_wake", {"cancel": True}), ("ask_session", {"session_id": "nobody", "text": "x"})],
)
def test_a_wake_or_a_message_tries_the_daemon_again_at_once(own_box, box, channel, tool, arguments):
    with forbidden([own_box.home]):
        mcp = McpClient(own_box, preexec_fn=obey_permissions)
        assert mcp.call(SEND, channel=channel, body="x")["error"] == "read_only"
    McpClient(box)
    own_box.state.symlink_to(box.state)

    mcp.call(tool, **arguments)
    block(box, mcp, channel)


def block(box, mcp, channel):
    mcp.begin(WAIT, cursor=mcp.call(WAIT, channel=channel)["cursor"], max_wait_seconds=600)
    box.await_waits(1)


@pytest.mark.parametrize("ending", ["end of input", "SIGINT", "SIGTERM", "SIGKILL"])
def test_an_ended_relay_says_nothing_and_leaves_no_wait_behind(box, mcp, channel, ending):
    block(box, mcp, channel)
    if ending == "end of input":
        mcp.server.process.stdin.close()
    else:
        mcp.server.process.send_signal(signal.Signals[ending])

    mcp.server.code()
    assert mcp.server.process.stderr.read() == b""
    box.await_waits(0)


def test_the_relay_ends_with_its_parent_although_its_input_stays_open(box, channel):
    mcp = McpClient(box, command=("sh", "-c", f'"{CCWATCH}" serve-mcp; true'))
    block(box, mcp, channel)
    [relay] = psutil.Process(mcp.server.pid).children()
    box.callback(lambda: is_running(relay) and relay.kill())
    mcp.server.process.kill()

    until(lambda: not is_running(relay), "the relay's end")
    box.await_waits(0)
