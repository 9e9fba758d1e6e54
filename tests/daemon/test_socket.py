"""The lines that specs/protocol.md promises."""

import json
import socket
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from harness import until

from watchd import __version__


@pytest.fixture
def exchange(warm_box):
    if not warm_box.daemon_status()["running"]:
        warm_box.run("daemon", "start")
    with socket.socket(socket.AF_UNIX) as client, client.makefile("rb") as lines:
        client.connect(str(warm_box.state / "daemon.sock"))

        def exchange(message):
            line = message if isinstance(message, bytes) else json.dumps(message).encode()
            client.sendall(line + b"\n")
            return json.loads(next(line for line in lines if line.strip()))

        yield exchange


def test_the_first_line_gives_the_protocol_and_the_version(warm_box, exchange):
    pid = warm_box.daemon_status()["pid"]
    hello = exchange({"protocol": 0, "version": "0"})
    assert hello == {"protocol": 1, "version": __version__, "pid": pid, "outdated": False}


@pytest.mark.parametrize(
    ("wrong", "code"),
    [
        (b"not json", "invalid_argument"),
        ({"caller": None}, "invalid_argument"),
        ({"method": "mcp", "caller": None}, "invalid_argument"),
        (b'{"method": "mcp"}', "invalid_argument"),
        ({"params": []}, "invalid_argument"),
        ({"params": {}}, "invalid_argument"),
        ({"params": {"cursor": 5}}, "invalid_argument"),
        ({"params": {"cursor": "x", "other": 1}}, "invalid_argument"),
        ({"method": "later"}, "unavailable"),
    ],
)
def test_a_malformed_request_gets_an_error_and_the_next_is_served(warm_box, exchange, wrong, code):
    request = {"method": "wait", "caller": {"home": str(warm_box.home)}, "params": {"cursor": "x"}}
    exchange({})
    assert exchange(wrong if isinstance(wrong, bytes) else request | wrong)["error"] == code
    assert exchange(request)["error"] == "cursor_invalid"


def test_it_hangs_up_on_an_older_client_whose_request_it_does_not_know(warm_box, exchange):
    exchange({"protocol": 1, "version": "0.1.0"})
    request = {"caller": {"home": str(warm_box.home)}, "params": {"cursor": "x"}}
    assert exchange(request | {"method": "wait"})["error"] == "cursor_invalid"
    with pytest.raises(StopIteration):
        exchange(request | {"method": "earlier"})


def test_a_timeout_follows_the_wall_clock_through_a_suspend(engine, monkeypatch):
    cursor, real_time = engine.arm(channels=["a"]), time.time
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(engine.wait, cursor, 60)
        until(lambda: engine.local.service.notifier.on_clock_jump, "the wait")
        monkeypatch.setattr(time, "time", lambda: real_time() + 3600)
        assert waiting.result(30)["status"] == "waiting"
