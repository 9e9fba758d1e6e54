"""The daemon's socket and the MCP relay: every request is answered, and so is the next."""

import json

import pytest
from fuzz.effort import fuzz
from fuzz.values import JSON, damaged, mutated
from harness import ClaudeActor, McpClient
from harness.wire import Wire
from hypothesis import assume, given
from hypothesis import strategies as st

NUMBERS = st.sampled_from([float("nan"), float("inf")])
DEEP = json.loads("[" * 300 + "]" * 300)
VALUES = JSON | NUMBERS | st.just(DEEP)
MESSAGE = "msg_0123456789ab"


def sound_requests(session, cursor):
    """None of them can reach beyond the home, or wait."""
    where = {"project": "app", "provider": "claude", "session": session, "after": "2d"}
    arm = {"sessions": [session], "channels": ["a"], "until": ["idle"], "stalled": 5, "name": "n"}
    page = where | {"limit": 5, "offset": 0, "bounded": True}
    around = {"around": 1, "context": 1, "limit": 5, "text_offset": 0, "characters": 99}
    return [
        ("arm", arm | {"phrase": "p", "since": "now", "expect": True}),
        ("wait", {"cursor": cursor, "deadline": 0, "full": True, "restated": {"until": []}}),
        ("signal", {"channel": "a", "body": "b", "key": "k", "sender": session, "attempt": "t"}),
        ("wait_list", {"session": session}),
        ("activity", {"seconds": 60}),
        ("recent_signals", {"limit": 5}),
        ("wake_cancel", {"wake_id": "w", "cursor": cursor}),
        ("search", {"query": "Done", "mode": "words", "role": "user", "anchor": None} | page),
        ("list", page),
        ("show", {"session": session, "bounded": True} | around),
        ("show", {"session": session, "last": 1, "offset": 0}),
        ("anchor_new", {"label": "l", "session": session, "attempt": "t"}),
        ("anchor_list", page),
        ("recover", {"topic": "Done", "session": session}),
        ("reminder", {"session_id": session}),
        ("wait_close", {"watch": "w", "session": "nobody"}),
        ("channels", {"limit": 5, "offset": 0}),
        ("inbox", {"session": session, "limit": 5}),
        ("message_read", {"message_id": MESSAGE}),
        ("message_cancel", {"message_id": MESSAGE}),
        ("message_arrival", {"message_id": MESSAGE, "mode": "default"}),
        ("answer", {"message_id": MESSAGE, "text": "t", "attempt": "t"}),
        ("recall", {"question": "Done", "limit": 5, "brief": True, "page_bytes": 4000} | where),
        ("show", {"session": session, "around_time": 1.0, "page_bytes": 4000, "tools": True}),
        ("bookmark_list", {"query": "q", "tag": "t", "limit": 5, "offset": 0}),
    ]


@pytest.fixture
def requests(warm_box, channel):
    cursor = warm_box.arm("--channel", channel)
    warm_box.json("signal", channel, "so that no wait blocks")
    return sound_requests(ClaudeActor(warm_box).turn().id, cursor)


@pytest.fixture
def wire(warm_box):
    return Wire(warm_box).greet()


def is_meant(reply):
    return "result" in reply or "ccwatch failed with" not in reply["message"]


@fuzz(200)
@given(st.data())
def test_a_request_with_odd_parameters_is_no_fault(warm_box, requests, wire, data):
    method, params = requests[data.draw(st.integers(0, len(requests) - 1))]
    reply = wire.exchange(wire.request(method, **data.draw(mutated(params, VALUES))))
    assert is_meant(reply), (warm_box.state / "daemon.log").read_text()[-500:]


@fuzz(60)
@given(st.data())
def test_an_odd_caller_is_no_fault(warm_box, requests, wire, data):
    glimpses = {"1": {"started_at": 1.0, "cwd": None}}
    env = {"CLAUDE_CODE_SESSION_ID": "a", "CODEX_THREAD_ID": "b"}
    odd = {"pid": 1, "pid_namespace": None, "glimpses": glimpses, "env": env, "meta": {}}
    request = wire.request("arm", **requests[0][1])
    request["caller"] |= data.draw(mutated(odd, VALUES))
    assert is_meant(wire.exchange(request)), (warm_box.state / "daemon.log").read_text()[-500:]


@pytest.mark.parametrize(
    ("method", "params", "session"),
    [
        ("arm", {"sessions": "\ud83d"}, "a"),
        ("signal", {"channel": "a", "body": "b", "attempt": "\ud83d"}, "a"),
        ("list", {"project": "/\ud83d"}, "a"),
        ("reminder", {"session_id": "\udce9"}, "a"),
        ("arm", {"channels": ["a"]}, "\udce9"),
        ("signal", {"channel": "a", "body": "b"}, "\udce9"),
    ],
    ids=ascii,
)
def test_half_a_character_is_an_invalid_argument(wire, method, params, session):
    wire.exchange(wire.request("anchor_new"))  # So that there is a store to ask.
    request = wire.request(method, **params)
    request["caller"]["env"] = {"CLAUDE_CODE_SESSION_ID": session}
    assert wire.exchange(request)["error"] == "invalid_argument"


@fuzz(100)
@given(damaged(b'{"method":"whoami","params":{},"caller":{}}') | st.binary())
def test_any_line_gets_one_error(wire, line):
    assert "error" in wire.exchange(line.replace(b"\n", b""))
    assert wire.exchange({"method": "status"})["result"]["running"]


@pytest.fixture
def mcp(warm_box):
    return McpClient(warm_box)


@fuzz(100)
@given(st.data())
def test_the_relay_leaves_no_request_unanswered(mcp, data):
    call = {
        "name": "list_session_anchors",
        "arguments": {"limit": 1},
        "_meta": {"progressToken": 1},
    }
    sound = {"jsonrpc": "2.0", "id": "odd", "method": "tools/call", "params": call}
    message = data.draw(mutated(sound, VALUES))
    assume("id" in message and "method" in message)
    mcp.write(json.dumps(message).encode() + b"\n")
    while "method" in (reply := mcp.server.result(10)):
        pass
    has_id = isinstance(message["id"], str) or type(message["id"]) is int
    assert not has_id or reply["id"] == message["id"]
    assert reply.keys() & {"result", "error"}
