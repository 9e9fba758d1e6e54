"""The demo's receiver: a process that writes Claude Code's files and reads its inbox as it does.

It begins a task, and finishes that after a line on its input. It then answers one message.
"""

import json
import os
import socket
import sys
import time
from pathlib import Path
from uuid import uuid4

from watchd.util.times import format_time

_WORK_SECONDS = 1.5
#: It ends by itself if the demo is killed before it has asked.
_INBOX_SECONDS = 120


class ClaudeSession:
    """The files of a session that the process ``pid`` holds. The self-test uses it too."""

    def __init__(self, home: Path, name: str, inbox: str, pid: int, **fields: object) -> None:
        """``fields`` are added to its entry in the registry, or replace those that it has."""
        self._pid, self._fields = pid, fields
        self.id, self._inbox, self._cwd = str(uuid4()), inbox, str(home / "app")
        self._name, self._started_at = name, round(time.time() * 1000)
        self._transcript = home / f".claude/projects/app/{self.id}.jsonl"
        self._entry = home / f".claude/sessions/{pid}.json"
        for path in (self._transcript, self._entry):
            path.parent.mkdir(parents=True, exist_ok=True)

    def begin(self, prompt: str, **origin: object) -> None:
        self._announce("busy")
        self._record("user", message={"role": "user", "content": prompt}, **origin)

    def finish(self, answer: str, after: float = _WORK_SECONDS) -> None:
        time.sleep(after)
        reply = {"id": f"msg_{uuid4().hex}", "role": "assistant", "stop_reason": "end_turn"}
        self._record("assistant", message=reply | {"content": [{"type": "text", "text": answer}]})
        self._record("system", subtype="turn_duration")
        self._announce("idle")

    def _record(self, kind: str, **fields: object) -> None:
        record = {
            "type": kind,
            "uuid": str(uuid4()),
            "timestamp": format_time(time.time()),
            "sessionId": self.id,
            "cwd": self._cwd,
            "version": "2.1.358",
            "entrypoint": "cli",
        }
        with self._transcript.open("a") as transcript:
            transcript.write(f"{json.dumps(record | fields)}\n")

    def _announce(self, status: str) -> None:
        entry = {
            "pid": self._pid,
            "sessionId": self.id,
            "name": self._name,
            "cwd": self._cwd,
            "startedAt": self._started_at,
            "status": status,
            "statusUpdatedAt": round(time.time() * 1000),
            "messagingSocketPath": self._inbox,
        }
        draft = self._entry.with_suffix(".tmp")
        draft.write_text(json.dumps(entry | self._fields))
        draft.replace(self._entry)


def main() -> None:
    home = Path.home()
    with socket.socket(socket.AF_UNIX) as inbox:
        inbox.bind(str(home / "inbox"))
        inbox.listen()
        inbox.settimeout(_INBOX_SECONDS)
        session = ClaudeSession(home, sys.argv[1], inbox.getsockname(), os.getpid())
        session.begin("Fix the flaky upload test.", turnOrigin="human")
        sys.stdout.write("ready\n")
        sys.stdout.flush()
        if not sys.stdin.readline():
            return
        session.finish("Uploads now back off between retries. All 42 tests pass.")
        with inbox.accept()[0] as sender, sender.makefile() as lines:
            posted = json.loads(lines.readline())
        envelope = posted["message"]["content"]
        body = "\n".join(envelope.split("\n")[1:-1])
        origin = {"kind": "peer", "msg_id": posted["msg_id"], "body": body}
        session.begin(envelope, isMeta=True, turnOrigin="peer", origin=origin)
        session.finish("One finding: refund() rounds before it converts the currency.")
        sys.stdin.read()


if __name__ == "__main__":
    main()
