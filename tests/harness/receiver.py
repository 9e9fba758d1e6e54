"""A Claude Code session that takes a peer's messages from its inbox as the real one does."""

import json
import re

import pytest

from harness.box import PATIENCE, until
from harness.sleeper import Sleeper


class Receiver(Sleeper):
    def posted(self):
        """The next line in its inbox. A peer's comes with no token."""
        self.inbox.settimeout(PATIENCE)
        with self.inbox.accept()[0] as sender, sender.makefile() as lines:
            [line] = map(json.loads, lines)
        assert (line["session_id"], line["priority"]) == (self.actor.id, "later")
        return line

    def addressed(self):
        """The next line, unless it is cut off or is for an earlier session. Those are dropped."""
        with self.inbox.accept()[0] as sender, sender.makefile() as lines:
            whole = [json.loads(line) for line in lines if line.endswith("\n")]
        return next((line for line in whole if line["session_id"] == self.actor.id), None)

    def take(self, line=None, **origin):
        """Starts a turn with that message, and returns what was inside its envelope."""
        line = line or self.posted()
        content = line["message"]["content"]
        body = re.fullmatch(r"<cross-session-message[^>]*>\n(.*)\n</[^>]*>", content, re.DOTALL)[1]
        self.actor.announce("busy")
        self.actor.record(
            "user",
            isMeta=True,
            turnOrigin="peer",
            origin={"kind": "peer", "msg_id": line["msg_id"], "body": body} | origin,
            message={"role": "user", "content": f"Another Claude session sent:\n{content}"},
        )
        return body

    def begin(self, prompt="The user's own task."):
        self.actor.announce("busy")
        self.actor.prompt(prompt)

    def finish(self, answer):
        self.actor.finish(answer)
        self.actor.announce("idle")

    def assert_nothing_posted(self):
        self.inbox.setblocking(False)
        with pytest.raises(BlockingIOError):
            self.inbox.accept()

    def assert_no_more(self):
        until(lambda: self.box.daemon_status().get("messages") == 0, "the last message's end")
        self.assert_nothing_posted()
