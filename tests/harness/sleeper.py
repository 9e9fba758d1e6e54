"""A session that can be woken."""

import json
import socket

import pytest

from harness.actors import ClaudeActor
from harness.box import PATIENCE, until


class Sleeper:
    """A Claude Code session whose inbox the test reads."""

    def __init__(self, box, resumed=None):
        self.box, self.inbox = box, box.enter_context(socket.socket(socket.AF_UNIX))
        path = str(box.home / "inbox.sock")
        self.inbox.bind(path)
        self.inbox.listen()
        self.actor = ClaudeActor(box, resumed).launch(messagingSocketPath=path)
        if not resumed:
            self.actor.turn()
        self.env = self.actor.env | {
            "CLAUDE_CODE_MESSAGING_SOCKET": path,
            "CLAUDE_CODE_MESSAGING_TOKEN": "own-token",
        }

    def set(self, cursor, *options):
        return self.box.json("wake", "set", cursor, *options, env=self.env)

    def receive(self):
        self.inbox.settimeout(PATIENCE)
        with self.inbox.accept()[0] as sender, sender.makefile() as lines:
            auth, message = map(json.loads, lines)
        assert auth == {"type": "auth", "token": "own-token"}
        return message["message"]["content"]

    def assert_no_more(self):
        until(lambda: self.box.daemon_status().get("wakes") == 0, "the last wake's end")
        self.inbox.setblocking(False)
        with pytest.raises(BlockingIOError):
            self.inbox.accept()
