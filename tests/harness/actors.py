"""Stand-ins that write what the agents write: real files, held by real processes.

A method that writes appends at once. ``draft`` gives its bytes instead, for a test to damage.
"""

import fcntl
import json
import os
import re
import shutil
import subprocess
import time
from contextlib import contextmanager, suppress
from itertools import count
from uuid import UUID, uuid4

from watchd.system import kernel
from watchd.util.times import format_time


class Actor:
    def __init__(self, box, session_id, path, cwd):
        self.box, self.id, self.path, self.cwd = box, session_id, path, str(cwd)
        self.process = None
        #: What its process runs.
        self.command = ["sleep", "3600"]
        #: Seconds to add to the time of each record.
        self.skew = 0.0
        self._draft = None

    def append(self, data):
        if self._draft is not None:
            self._draft += data
            return
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with self.path.open("ab") as file:
            file.write(data)

    def write(self, *records):
        self.append(b"".join(json.dumps(r, ensure_ascii=False).encode() + b"\n" for r in records))

    @contextmanager
    def draft(self):
        self._draft = bytearray()
        try:
            yield self._draft
        finally:
            self._draft = None

    def turn(self, answer="Done.", prompt="Go."):
        with self.draft() as whole:
            self.prompt(prompt)
            self.finish(answer)
        self.append(bytes(whole))
        return self

    def kill(self):
        """As SIGKILL does, this leaves the registry entry or the lock file behind."""
        self.process.kill()
        self.process.wait()

    def _spawn(self, **options):
        self.process = subprocess.Popen(self.command, env={}, cwd=self.cwd, **options)
        self.box.callback(self.process.wait)
        self.box.callback(self.process.kill)

    def _now(self):
        return format_time(time.time() + self.skew)


class ClaudeActor(Actor):
    provider = "claude"

    def __init__(self, box, session_id=None, *, cwd=None, root=None, headless=False):
        self.root = root or box.home / ".claude"
        session_id, cwd = session_id or str(uuid4()), cwd or box.cwd
        folder = self.root / "projects" / re.sub("[^A-Za-z0-9]", "-", str(cwd))
        super().__init__(box, session_id, folder / f"{session_id}.jsonl", cwd)
        self.headless = headless
        self.entry = {}

    @property
    def env(self):
        """What its shell commands find in their environment."""
        return {"CLAUDE_CODE_SESSION_ID": self.id}

    def record(self, kind, **fields):
        self.write(
            {
                "type": kind,
                "uuid": str(uuid4()),
                "timestamp": self._now(),
                "isSidechain": False,
                "sessionId": self.id,
                "cwd": self.cwd,
                "version": "2.1.358",
                "entrypoint": "sdk-cli" if self.headless else "cli",
                **fields,
            }
        )

    def prompt(self, text="Go."):
        self.record("user", message={"role": "user", "content": text}, turnOrigin="human")

    def say(self, text, *, final=False):
        self._reply({"type": "text", "text": text}, "end_turn" if final else "tool_use")

    def call(self, command):
        call_id = f"toolu_{uuid4().hex}"
        block = {"type": "tool_use", "id": call_id, "name": "Bash", "input": {"command": command}}
        self._reply(block, "tool_use")
        return call_id

    def result(self, call_id, text, **outcome):
        block = {"type": "tool_result", "tool_use_id": call_id, "content": text}
        self.record("user", message={"role": "user", "content": [block]}, toolUseResult=outcome)

    def finish(self, answer="Done."):
        self.say(answer, final=True)
        if not self.headless:
            self.record("system", subtype="turn_duration")

    def fail(self, text="API Error: 500 Internal server error"):
        message = {"model": "<synthetic>", "content": [{"type": "text", "text": text}]}
        self.record("assistant", message=message, isApiErrorMessage=True)

    def launch(self, status="idle", **fields):
        """Have a process hold the session, and announce it in the registry."""
        self._spawn()
        return self.held_by(self.process.pid, status, **fields)

    def held_by(self, pid, status="idle", **fields):
        self.entry = {
            "pid": pid,
            "sessionId": self.id,
            "cwd": self.cwd,
            "startedAt": round(time.time() * 1000),
            "version": "2.1.358",
            "kind": "interactive",
        }
        if (ticks := kernel.start_ticks(pid)) is not None:
            self.entry["procStart"] = str(ticks)
            self.entry["pidDomain"] = f"linux::pid:[{kernel.pid_namespace()}]"
        elif process := kernel.status(pid):
            self.entry["procStart"] = time.asctime(time.gmtime(process.started_at))
            self.entry["pidDomain"] = "darwin"
        self.announce(status, **fields)
        return self

    @property
    def entry_path(self):
        return self.root / "sessions" / f"{self.entry['pid']}.json"

    def announce(self, status, waiting_for=None, **fields):
        now = round(time.time() * 1000)
        self.entry |= {"status": status, "waitingFor": waiting_for, "statusUpdatedAt": now} | fields
        self.entry_path.parent.mkdir(parents=True, exist_ok=True)
        self.entry_path.with_suffix(".tmp").write_text(json.dumps(self.entry))
        self.entry_path.with_suffix(".tmp").replace(self.entry_path)

    def leave(self):
        self.entry_path.unlink()
        self.kill()

    def _reply(self, block, stop_reason):
        message = {"id": f"msg_{uuid4().hex}", "role": "assistant", "model": "scripted-model"}
        self.record("assistant", message=message | {"content": [block], "stop_reason": stop_reason})


class CodexActor(Actor):
    provider = "codex"

    def __init__(self, box, session_id=None, *, cwd=None, root=None, headless=False, day=None):
        self.root = root or box.home / ".codex"
        session_id = session_id or uuid7()
        folder = self.root / "sessions" / (day or time.strftime("%Y/%m/%d"))
        name = f"rollout-{time.strftime('%Y-%m-%dT%H-%M-%S')}-{session_id}.jsonl"
        super().__init__(box, session_id, folder / name, cwd or box.cwd)
        self.headless = headless
        self.lock_path = self.root / "thread-writer-locks" / f"{session_id}.lock"
        self.turn_id = None
        self.ordinals = count()
        self._described = False

    @property
    def env(self):
        return {"CODEX_THREAD_ID": self.id}

    def record(self, kind, /, **payload):
        if not self._described:
            self.describe()
        ordinal = next(self.ordinals)
        self.write({"timestamp": self._now(), "ordinal": ordinal, "type": kind, "payload": payload})

    def describe(self, **fields):
        self._described = True
        origin = {"originator": "codex_exec", "source": "exec"} if self.headless else {}
        meta = {"id": self.id, "timestamp": self._now(), "cwd": self.cwd, "cli_version": "0.177.3"}
        self.record("session_meta", **meta | {"source": "cli"} | origin | fields)

    def event(self, kind, **payload):
        self.record("event_msg", type=kind, turn_id=self.turn_id, **payload)

    def prompt(self, text="Go."):
        self.turn_id = uuid7()
        trigger = "exec" if self.headless else "user"
        self.event("task_started", turn_attribution={"turn_trigger": trigger})
        self._item("UserMessage", text)

    def say(self, text, *, final=False):
        self._item("AgentMessage", text, phase="final_answer" if final else "commentary")

    def call(self, command):
        call_id, arguments = f"call_{uuid4().hex}", json.dumps({"cmd": command})
        fields = {"name": "exec_command", "arguments": arguments, "call_id": call_id}
        self.record("response_item", type="function_call", **fields)
        return call_id

    def result(self, call_id, text):
        self.record("response_item", type="function_call_output", call_id=call_id, output=text)

    def finish(self, answer="Done."):
        self.say(answer, final=True)
        self.event("task_complete", last_agent_message=answer)

    def fail(self, text="unexpected status 500 Internal Server Error"):
        self.event("task_complete", last_agent_message=None, error={"message": text})

    def new_rollout(self):
        """As a rewind does: the thread goes on in another file."""
        stem = self.path.name.removesuffix(".jsonl").partition("_")[0]
        self.path = self.path.with_name(f"{stem}_{uuid7()}.jsonl")
        self.describe()

    def launch(self, also=None):
        """Have a process hold the thread's lock, and ``also`` that of another thread."""
        self.lock_path.parent.mkdir(parents=True, exist_ok=True)

        def take_lock():
            for number, thread in enumerate(filter(None, (self, also))):
                os.dup2(os.open(thread.lock_path, os.O_RDWR | os.O_CREAT), number)
                fcntl.flock(number, fcntl.LOCK_EX)

        self._remove_stale_lock()
        program = None
        if self.command[0] == "sleep":  # On a Mac a holder is known by its program's name.
            program = self.root / f"as-codex-{uuid4().hex}"
            program.symlink_to(shutil.which("sleep"))
        self._spawn(preexec_fn=take_lock, executable=program)
        return self

    def _remove_stale_lock(self):
        """Codex does so before it takes its first lock."""
        with suppress(FileNotFoundError, BlockingIOError), self.lock_path.open() as stale:
            fcntl.flock(stale, fcntl.LOCK_EX | fcntl.LOCK_NB)
            self.lock_path.unlink()

    def leave(self):
        self.lock_path.unlink()
        self.kill()

    def _item(self, kind, text, **fields):
        item = {"type": kind, "id": uuid4().hex, "content": [{"type": "Text", "text": text}]}
        self.event("item_completed", item=item | fields)


_last_stamp = 0


def uuid7():
    """Later ones sort later. The time is rounded as a record's is, so it is never before one."""
    global _last_stamp
    _last_stamp = max(round(round(time.time(), 3) * 1000) << 12, _last_stamp + 1)
    milliseconds, sequence = divmod(_last_stamp, 1 << 12)
    return str(UUID(f"{milliseconds:012x}7{sequence:03x}{uuid4().hex[16:]}"))
