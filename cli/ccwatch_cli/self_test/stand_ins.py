"""Stand-ins for Claude Code and Codex: their files, and a real process that holds each session."""

import json
import shutil
import socket
import time
from abc import ABC, abstractmethod
from uuid import uuid4

from ccwatch_cli.demo.stand_in import ClaudeSession
from ccwatch_cli.self_test.home import PATIENCE_SECONDS, Failed, TemporaryHome
from watchd.client.connection import PYTHON
from watchd.system import kernel
from watchd.util.times import format_time

_LOCK_AND_HOLD = """
import fcntl, os, sys
lock = os.open(sys.argv[1], os.O_RDWR | os.O_CREAT)
os.set_inheritable(lock, True)
fcntl.flock(lock, fcntl.LOCK_EX)
os.execv(sys.argv[2], ["cat"])
"""


class StandIn(ABC):
    """A session whose turn has begun.

    Its process is `cat`, which shows by an echo that it runs. It ends with its input, and so cannot
    outlast the self-test.
    """

    id: str

    def __init__(self, home: TemporaryHome, command: list[str]) -> None:
        self._process = home.spawn(command)
        assert self._process.stdin is not None and self._process.stdout is not None
        self._process.stdin.write(b"\n")
        self._process.stdin.flush()
        if not self._process.stdout.readline():
            raise Failed("A stand-in for an agent could not start, or could not take its lock.")

    @abstractmethod
    def finish(self) -> None: ...

    def kill(self) -> None:
        """This leaves the registry's entry or the lock file behind."""
        self._process.kill()
        self._process.wait()


class Claude(StandIn):
    """It has an entry in the registry of processes, and an inbox."""

    def __init__(self, home: TemporaryHome, **fields: object) -> None:
        super().__init__(home, ["cat"])
        pid = self._process.pid
        fields["procStart"] = _start_of(home, pid)
        inbox = str(home.path / f"{pid}.sock")
        self.inbox = home.enter_context(socket.socket(socket.AF_UNIX))
        self.inbox.bind(inbox)
        self.inbox.listen()
        self._session = ClaudeSession(home.path, f"stand-in-{pid}", inbox, pid, **fields)
        self.id = self._session.id
        #: What its shell commands would find in their environment.
        self.env = {"CLAUDE_CODE_SESSION_ID": self.id, "CLAUDE_CODE_MESSAGING_SOCKET": inbox}
        self._session.begin("Go.", turnOrigin="human", permissionMode="default")

    def finish(self) -> None:
        self._session.finish("Done.", after=0)


def _start_of(home: TemporaryHome, pid: int) -> str:
    """As Claude Code finds it: ticks on Linux, and what `ps` prints on a Mac."""
    if (ticks := kernel.start_ticks(pid)) is not None:
        return str(ticks)
    command = [shutil.which("ps") or "/bin/ps", "-o", "lstart=", "-p", str(pid)]
    lister = home.spawn(command, {"LC_ALL": "C", "TZ": "UTC"})
    if not (start := lister.communicate(timeout=PATIENCE_SECONDS)[0].decode().strip()):
        raise Failed("`ps` did not say when a process started.")
    return start


class Codex(StandIn):
    """It holds the lock of its thread, under the name by which a Mac's holder is known."""

    def __init__(self, home: TemporaryHome) -> None:
        self.id, self._turn_id = str(uuid4()), str(uuid4())
        lock = home.path / f".codex/thread-writer-locks/{self.id}.lock"
        name = time.strftime(f"%Y/%m/%d/rollout-%Y-%m-%dT%H-%M-%S-{self.id}.jsonl")
        path = home.path / ".codex/sessions" / name
        for each in (lock, path):
            each.parent.mkdir(parents=True, exist_ok=True)
        program = home.path / f"codex-{self.id}"
        program.symlink_to(shutil.which("cat") or "/bin/cat")
        super().__init__(home, [*PYTHON, "-c", _LOCK_AND_HOLD, str(lock), str(program)])
        # It stays open as Codex's does, since some systems report a write only at the close.
        self._transcript = home.enter_context(path.open("ab", buffering=0))
        self._record("session_meta", id=self.id, cwd=str(home.path), source="cli")
        self._record("event_msg", type="task_started", turn_id=self._turn_id)
        prompt = {"type": "UserMessage", "id": "1", "content": [{"type": "Text", "text": "Go."}]}
        self._record("event_msg", type="item_completed", turn_id=self._turn_id, item=prompt)

    def finish(self) -> None:
        self._record(
            "event_msg", type="task_complete", turn_id=self._turn_id, last_agent_message="Done."
        )

    def _record(self, kind: str, **payload: object) -> None:
        record = {"timestamp": format_time(time.time()), "type": kind, "payload": payload}
        self._transcript.write(f"{json.dumps(record)}\n".encode())
