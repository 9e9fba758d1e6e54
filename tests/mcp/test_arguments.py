import json

import pytest
from harness import Box, McpClient

WAIT, SEND = "wait_for_session", "send_session_signal"


@pytest.fixture(scope="module")
def mcp(lasting_home):
    with Box(lasting_home, shared=True) as box:
        yield McpClient(box)


def test_numbers_booleans_and_lists_may_arrive_as_strings(mcp, claude, codex):
    claude.turn("One.")
    codex.turn("Two.")
    ids = json.dumps([claude.id, codex.id])
    armed = mcp.call(WAIT, session_ids=ids, until='["turn_end"]', all="true", since="start")
    result = mcp.call(WAIT, cursor=armed["cursor"], max_wait_seconds="5", full="false")

    assert [event["excerpt"] for event in result["events"]] == ["One.", "Two."]


@pytest.mark.parametrize(
    "until", ["message,turn_end", "message, turn_end", ["message", "turn_end"]]
)
def test_conditions_may_be_a_list_or_one_text(mcp, codex, until):
    codex.turn()
    cursor = mcp.call(WAIT, session_ids=codex.id, until=until, since="start")["cursor"]
    events = mcp.call(WAIT, cursor=cursor)["events"]
    assert [event["kind"] for event in events] == ["message", "turn_end"]


@pytest.mark.parametrize("seconds", [0, "0", "0.01", "10ms"])
def test_a_wait_that_runs_out_gives_its_cursor_back(mcp, channel, seconds):
    cursor = mcp.call(WAIT, channel=channel, phrase=None)["cursor"]
    result = mcp.call(WAIT, cursor=cursor, max_wait_seconds=seconds)
    assert (result["status"], result["cursor"], result["events"]) == ("waiting", cursor, [])


@pytest.mark.parametrize(
    "body", ['{"b": 1,  "a": [1.50]}', "[1,2]", "007", "true", "null", "", " é\u2028😀\n\x1b[0m"]
)
def test_a_body_stays_the_exact_string(mcp, channel, body):
    cursor = mcp.call(WAIT, channel=channel)["cursor"]
    mcp.call(SEND, channel=channel, body=body)
    assert mcp.call(WAIT, cursor=cursor)["events"][0]["body"] == body


@pytest.mark.parametrize("body", [{"done": True, "é": [1]}, 42, False])
def test_a_body_that_the_client_parsed_becomes_its_json_again(mcp, channel, body):
    cursor = mcp.call(WAIT, channel=channel)["cursor"]
    mcp.call(SEND, channel=channel, body=body, idempotency_key=7)
    assert json.loads(mcp.call(WAIT, cursor=cursor)["events"][0]["body"]) == body


@pytest.mark.parametrize(
    ("tool", "arguments", "code", "advice"),
    [
        (WAIT, {"sesion_id": "x"}, "invalid_argument", "Did you mean session_id?"),
        (WAIT, {"timeout": 5}, "invalid_argument", "Did you mean max_wait_seconds?"),
        (SEND, {"channel": "c", "message": "x"}, "invalid_argument", "Did you mean body?"),
        (SEND, {"channel": "c", "body": "", "key": "k"}, "invalid_argument", "idempotency_key?"),
        (WAIT, {}, "invalid_argument", "Name a session or a channel"),
        (WAIT, {"channel": "c", "all": "perhaps"}, "invalid_argument", "all:"),
        (WAIT, {"channel": "c", "since": "then"}, "invalid_argument", "'prompt'"),
        (WAIT, {"channel": "c", "max_wait_seconds": 7201}, "invalid_argument", "7200"),
        (WAIT, {"channel": "c", "max_wait_seconds": -1}, "invalid_argument", "7200"),
        (WAIT, {"channel": "c", "max_wait_seconds": "soon"}, "invalid_argument", "1h30m"),
        (WAIT, {"channel": "c", "until": "idle"}, "unsupported_condition", "Add a session"),
        (WAIT, {"cursor": "cw1_mistyped"}, "cursor_invalid", "Copy it again"),
        (WAIT, {"session_id": "nobody"}, "not_found", "Give an id"),
        (SEND, {"channel": "c"}, "invalid_argument", "body"),
        (SEND, {"channel": "c", "body": "é" * 8193}, "invalid_argument", "Write it to a file"),
        (SEND, {"channel": "c", "body": "x" * (5 << 20)}, "invalid_argument", "to a file"),
        (SEND, {"channel": "c", "body": "\ud83d"}, "invalid_argument", "whole characters"),
        (SEND, {"channel": "c", "body": "a\0b"}, "invalid_argument", "Remove it"),
    ],
)
def test_a_bad_call_gets_an_error_with_the_next_step(mcp, tool, arguments, code, advice):
    error = mcp.call(tool, **arguments)
    assert error["error"] == code
    assert advice in error["message"]


def test_what_is_said_beside_a_cursor_must_be_what_it_holds(mcp, claude, codex):
    claude.turn()
    codex.turn()
    watch = {"session_id": codex.id, "until": ["message"]}
    cursor = mcp.call(WAIT, **watch)["cursor"]

    assert mcp.call(WAIT, cursor=cursor, max_wait_seconds=0, **watch)["status"] == "waiting"
    for other in ({"until": "idle"}, {"session_id": claude.id}, {"channel": "c"}, {"all": True}):
        assert mcp.call(WAIT, cursor=cursor, **other)["error"] == "cursor_mismatch"
