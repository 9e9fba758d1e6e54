"""A session that can be woken."""

import json
import socket

import pytest

from harness.actors import ClaudeActor
from harness.box import PATIENCE, until


class Sleeper:
    """A Claude Code session whose inbox the test reads."""

    def __init__(self, box, resumed=None, name="inbox"):
        self.box, self.inbox = box, box.enter_context(socket.socket(socket.AF_UNIX))
        self._path = str(box.home / f"{name}.sock")
        self.inbox.bind(self._path)
        self.inbox.listen()
        self.actor = ClaudeActor(box, resumed).launch(messagingSocketPath=self._path)
        if not resumed:
            self.actor.turn()

    @property
    def env(self):
        return self.actor.env | {
            "CLAUDE_CODE_MESSAGING_SOCKET": self._path,
            "CLAUDE_CODE_MESSAGING_TOKEN": "own-token",
        }

    def clear(self):
        """The same process goes on with a new session."""
        old, self.actor = self.actor, ClaudeActor(self.box)
        self.actor.process, self.actor.entry = old.process, old.entry
        self.actor.announce("idle", sessionId=self.actor.id)

    def set(self, cursor, *options):
        return self.box.json("wake", "set", cursor, *options, env=self.env)

    def receive(self, token="own-token", *, names_session=True):
        self.inbox.settimeout(PATIENCE)
        with self.inbox.accept()[0] as sender, sender.makefile() as lines:
            *auth, message = map(json.loads, lines)
        assert auth == ([{"type": "auth", "token": token}] if token else [])
        assert message.get("session_id") == (self.actor.id if names_session else None)
        return message["message"]["content"]

    def assert_no_more(self):
        until(lambda: self.box.daemon_status().get("wakes") == 0, "the last wake's end")
        self.inbox.setblocking(False)
        with pytest.raises(BlockingIOError):
            self.inbox.accept()
