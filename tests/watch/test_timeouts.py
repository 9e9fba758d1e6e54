"""A timeout ends its wait although the clock is put back after the client has read it."""

import pytest
from harness import McpClient
from harness.receiver import Receiver


@pytest.fixture
def ahead(box, tmp_path):
    """The variables of a client whose clock is an hour ahead of the daemon's."""
    moved = "import time; true = time.time; time.time = lambda: true() + 3600"
    (tmp_path / "sitecustomize.py").write_text(moved)
    box.run("daemon", "start")
    return {"PYTHONPATH": str(tmp_path)}


def test_in_the_shell(box, ahead):
    cursor, receiver = box.arm("--mint-channel"), Receiver(box)
    for command in (("wait", cursor), ("ask", receiver.actor.id, "A task.", "--json")):
        assert box.start(*command, "--timeout", "0.1", env=ahead).result()["status"] == "waiting"


def test_over_mcp(box, ahead):
    mcp, receiver = McpClient(box, env=ahead), Receiver(box)
    for tool, arguments in {
        "wait_for_session": {"channel": "replies"},
        "send_session_signal": {"channel": "tasks", "body": "Go.", "reply_channel": "replies"},
        "ask_session": {"session_id": receiver.actor.id, "text": "A task."},
    }.items():
        assert mcp.call(tool, **arguments, max_wait_seconds=0)["status"] == "waiting"
