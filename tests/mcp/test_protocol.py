import json

import pytest
from harness import McpClient
from harness.box import CCWATCH
from harness.mcp import HANDSHAKE_ERA, STATELESS_ERA
from mcp import Client, StdioServerParameters

both_eras = pytest.mark.parametrize("era", [HANDSHAKE_ERA, STATELESS_ERA])


@pytest.mark.parametrize("era", ["2024-11-05", "2025-06-18", HANDSHAKE_ERA, STATELESS_ERA])
def test_each_era_arms_waits_and_gets_the_answer(box, codex, era):
    codex.prompt()
    mcp = McpClient(box, era)
    armed = mcp.call("wait_for_session", session_id=codex.id, until="turn_end")
    call = mcp.begin("wait_for_session", cursor=armed["cursor"])
    box.await_waits(1)
    codex.finish("All tests pass.")

    [event] = mcp.outcome(call)["events"]
    assert armed["status"] == "armed"
    assert (event["outcome"], event["excerpt"]) == ("completed", "All tests pass.")


@pytest.mark.parametrize("mode", ["legacy", "auto"])
async def test_the_sdk_s_own_client_signals_and_waits(box, channel, mode):
    server = StdioServerParameters(command=CCWATCH, args=["serve-mcp"], env=box.env, cwd=box.cwd)
    async with Client(server, mode=mode) as client:
        armed = await client.call_tool("wait_for_session", {"channel": channel})
        await client.call_tool("send_session_signal", {"channel": channel, "body": "ready"})
        cursor = armed.structured_content["cursor"]
        result = await client.call_tool("wait_for_session", {"cursor": cursor})
        assert client.protocol_version == (HANDSHAKE_ERA if mode == "legacy" else STATELESS_ERA)
    assert [event["body"] for event in result.structured_content["events"]] == ["ready"]


def test_a_client_may_probe_the_stateless_era_and_then_shake_hands(box, channel):
    mcp = McpClient(box, STATELESS_ERA)
    found = mcp.reply(mcp.request("server/discover"))["result"]
    assert STATELESS_ERA in found["supportedVersions"]

    assert mcp.shake_hands(HANDSHAKE_ERA)["protocolVersion"] == HANDSHAKE_ERA
    assert mcp.call("wait_for_session", channel=channel)["status"] == "armed"


def test_the_tools_are_listed_with_described_arguments_and_true_annotations(mcp):
    tools = {tool["name"]: tool for tool in mcp.reply(mcp.request("tools/list"))["result"]["tools"]}
    wait, send = tools["wait_for_session"], tools["send_session_signal"]

    assert wait["annotations"]["readOnlyHint"] is True
    assert send["annotations"]["readOnlyHint"] is False
    for name in ("search_sessions", "recall", "get_session_messages", "recover_context"):
        assert tools[name]["annotations"]["readOnlyHint"] is True
    for name in ("generate_session_anchor", "sync_index"):
        assert tools[name]["annotations"]["readOnlyHint"] is False
    assert wait["inputSchema"]["properties"]["max_wait_seconds"]["default"] == 20
    assert send["inputSchema"]["required"] == ["channel", "body"]
    for tool in tools.values():
        assert all(each["description"] for each in tool["inputSchema"]["properties"].values())


@both_eras
def test_progress_goes_only_to_the_call_that_asks_for_it(box, channel, era):
    mcp = McpClient(box, era)
    cursor = mcp.call("wait_for_session", channel=channel)["cursor"]
    silent = mcp.begin("wait_for_session", cursor=cursor)
    asking = mcp.begin("wait_for_session", {"progressToken": "mine"}, cursor=cursor)
    mcp.receive()
    mcp.call("send_session_signal", channel=channel, body="go")

    assert mcp.outcome(silent)["events"] == mcp.outcome(asking)["events"] != []
    assert {(each["method"], each["params"]["progressToken"]) for each in mcp.notifications} == {
        ("notifications/progress", "mine")
    }


@both_eras
def test_a_cancelled_wait_stops_gets_no_reply_and_consumes_nothing(box, channel, era):
    mcp = McpClient(box, era)
    cursor = mcp.call("wait_for_session", channel=channel)["cursor"]
    call = mcp.begin("wait_for_session", cursor=cursor, max_wait_seconds=600)
    box.await_waits(1)
    mcp.notify("notifications/cancelled", requestId=call)
    box.await_waits(0)
    mcp.call("send_session_signal", channel=channel, body="late")

    assert mcp.call("wait_for_session", cursor=cursor)["events"][0]["body"] == "late"
    assert not mcp.answered(call)


def test_a_call_that_its_client_gave_up_on_takes_nothing_from_the_next(box, mcp, channel):
    cursor = mcp.call("wait_for_session", channel=channel)["cursor"]
    abandoned = mcp.begin("wait_for_session", cursor=cursor)
    box.await_waits(1)
    mcp.call("send_session_signal", channel=channel, body="once")
    mcp.reply(abandoned)

    assert mcp.call("wait_for_session", cursor=cursor)["events"][0]["body"] == "once"


@pytest.mark.parametrize(
    ("line", "request_id", "code"),
    [
        (b"{not json", None, -32700),
        (b'"\xff"', None, -32700),
        (b"[]", None, -32600),
        (b"[1]", None, -32600),
        (b'{"jsonrpc":"2.0","id":"a","method":"tools/call","params":{"name":"x"}}', "a", -32602),
        (b'{"id":"a","method":"tools/list"}', "a", -32600),
        (b'{"jsonrpc":"2.0","id":"a","method":"no/such"}', "a", -32601),
        (b'{"jsonrpc":"2.0","id":"a","method":"tools/call"}', "a", -32602),
    ],
)
def test_a_malformed_request_is_answered_and_the_server_goes_on(mcp, line, request_id, code):
    mcp.write(line + b"\n")
    assert mcp.reply(request_id)["error"]["code"] == code
    assert mcp.reply(mcp.request("ping"))["result"] == {}


def test_a_batch_is_answered_by_one_list_without_its_cancelled_member(box, channel):
    mcp = McpClient(box, "2025-03-26")
    cursor = mcp.call("wait_for_session", channel=channel)["cursor"]
    wait = {"name": "wait_for_session", "arguments": {"cursor": cursor, "max_wait_seconds": 600}}
    batch = [
        {"id": "wait", "method": "tools/call", "params": wait},
        {"id": "ping", "method": "ping"},
        {"method": "notifications/roots/list_changed"},
        {"id": "list", "method": "tools/list"},
    ]
    mcp.write(json.dumps([{"jsonrpc": "2.0", **each} for each in batch]).encode() + b"\n")
    box.await_waits(1)
    mcp.notify("notifications/cancelled", requestId="wait")
    answers = mcp.server.result()
    assert {each["id"] for each in answers if "result" in each} == {"ping", "list"}
    assert mcp.reply(mcp.request("ping"))["result"] == {}


def test_piped_requests_are_answered_although_the_input_has_ended(box, channel):
    hello = {"protocolVersion": HANDSHAKE_ERA, "capabilities": {}}
    send = {"name": "send_session_signal", "arguments": {"channel": channel, "body": "piped"}}
    messages = [
        {
            "id": 1,
            "method": "initialize",
            "params": hello | {"clientInfo": {"name": "", "version": ""}},
        },
        {"method": "notifications/initialized"},
        {"id": 2, "method": "tools/call", "params": send},
    ]
    lines = "\r\n".join(json.dumps({"jsonrpc": "2.0", **message}) for message in messages)
    done = box.run("serve-mcp", input=lines.encode())

    replies = [json.loads(line) for line in done.stdout.splitlines()]
    assert (done.returncode, [reply["id"] for reply in replies]) == (0, [1, 2])
    assert replies[1]["result"]["structuredContent"]["channel"] == channel
