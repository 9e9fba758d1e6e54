"""Recordings of the real agents, put into a box as if they had just been made."""

import json
import math
import re
import time
from pathlib import Path

from providers.recorded import RECORDINGS, sessions_in

from harness.actors import ClaudeActor, CodexActor, uuid7
from harness.app_server import AppServer
from watchd.settings.paths import Home
from watchd.store.workers import Worker, WorkerStore
from watchd.system import kernel
from watchd.util.times import format_time, parse_time

_TIME = re.compile(rb'(?<="timestamp":")[^"]+')
_TURN_ID = re.compile(rb'(?<="turn_id":")[^"]+')
_ACTORS = {"claude": ClaudeActor, "codex": CodexActor}
#: The folders that show that this version of the agent announces its processes.
_LISTS = {"claude": ".claude/sessions", "codex": ".codex/thread-writer-locks"}

_ANNOUNCED = "waitingFor", "name", "nameSource"


class Playback:
    """A recorded session that a stand-in process holds, played from one checkpoint to another.

    Only its id, its directory and its times differ from the recording's.
    """

    def __init__(self, box, name, *, cwd=None, pid=None):
        """Claude Code's may be held by a process that runs already."""
        self._expected = json.loads((RECORDINGS / name / "expected.json").read_text())
        self._points = {each["name"]: each for each in self._expected["checkpoints"]}
        [self._recorded] = sessions_in(name)
        actor = _ACTORS[self._expected["harness"]](box, cwd=cwd)
        self.actor = actor.held_by(pid) if pid else actor.launch()
        self.id, self.env, self.kill = self.actor.id, self.actor.env, self.actor.kill
        [file] = self._recorded.files
        self._lines, self._played, self._latest = self._own_lines(file), 0, 0.0

    def to(self, checkpoint, *, ago=0.0):
        """The last record that this adds is so many seconds old."""
        self._play(self._lines_at(checkpoint), ago)
        if self.actor.provider == "codex":
            self._name_thread()
        for entry in (
            each for each in self._points[checkpoint]["live"].values() if "status" in each
        ):
            self.actor.announce(entry["status"], **{key: entry.get(key) for key in _ANNOUNCED})
        return self

    def up_to(self, text):
        """Stops before the first record that holds that text. Claude Code is then busy."""
        self._play(next(n for n, line in enumerate(self._lines) if text.encode() in line))
        return self

    def substitute(self, recorded, present):
        """For an id that ccwatch gave in the recording, and has given anew."""
        self._lines = [x.replace(recorded.encode(), present.encode()) for x in self._lines]

    def again(self, start, end, *, ago=0.0):
        """Plays what lies between two checkpoints as a new turn of Codex's."""
        data = b"".join(self._lines[self._lines_at(start) : self._lines_at(end)])
        data = data.replace(_TURN_ID.search(data)[0], uuid7().encode())
        self.actor.append(self._ending_at(time.time() - ago, data))

    def _play(self, end, ago=0.0):
        start, self._played = self._played, end
        if data := b"".join(self._lines[start:end]):
            if self.actor.provider == "claude":
                self.actor.announce("busy")
            self.actor.append(self._ending_at(time.time() - ago, data))

    def _lines_at(self, checkpoint):
        return sum(self._points[checkpoint]["lines"].values())

    def _own_lines(self, file):
        data = self._recorded.plain(file).replace(self._recorded.id.encode(), self.id.encode())
        return data.replace(self._expected["cwd"].encode(), self.actor.cwd.encode()).splitlines(
            True
        )

    def _ending_at(self, at, data):
        """No record is older than one that was played before it."""
        shift, earliest, self._latest = at - max(_times_in(data)), self._latest, at
        return _shifted(data, shift, earliest)

    def _name_thread(self):
        """Codex keeps names in a file of their own."""
        file, rest = Path(".codex/session_index.jsonl"), b"".join(self._lines[self._played :])
        until = min(_times_in(rest), default=math.inf)
        lines = self._own_lines(file) if (self._recorded.home / file).exists() else []
        with (self.actor.box.home / file).open("ab") as index:
            index.writelines(x for x in lines if parse_time(json.loads(x)["updated_at"]) < until)


def teammate(box, agent, checkpoint, *, ago=0.0):
    """Claude Code is `api` on fix/login, and Codex is `db` on fix/schema."""
    return Playback(box, f"{agent}/named-and-retried").to(checkpoint, ago=ago)


def asking(box, agent, checkpoint="script"):
    """It asks to run ``SCRIPT``, or at the checkpoint `MCP call` to call a tool."""
    playback = Playback(box, f"{agent}/long-permissions")
    if agent == "codex":
        AppServer(playback.actor).flags[playback.id] = ["waitingOnApproval"]
    return playback.to(checkpoint)


def wait_for_each_other(box, *playbacks):
    """Has two whose tools are running wait for each other, and gives the two commands."""
    cursors = [box.arm(each.id, "--until", "turn_end") for each in reversed(playbacks)]
    return [box.start("wait", x, env=each.env) for x, each in zip(cursors, playbacks, strict=True)]


def name_as_worker(box, actor, name, pid=None):
    """Stores what `run --name` does. With a ``pid``, its session has yet to be found."""
    (folder := Home(box.home / ".ccwatch").workers).mkdir(mode=0o700, parents=True, exist_ok=True)
    worker = Worker(
        stem=bytes(folder / name),
        name=name,
        pid=pid or 0,
        started_at=time.time(),
        namespace=kernel.pid_namespace() if pid else -1,
        directory=actor.cwd.encode(),
        provider=None if pid else actor.provider,
        session_id=None if pid else actor.id,
    )
    WorkerStore(str(folder)).put(worker)


def failed_run(box, agent, **options):
    """A headless run whose only turn got HTTP 400."""
    actor = replay(box, f"{agent}/api-error-headless", "Are you still there?", **options)
    if agent == "codex":  # It writes the start of a turn before the prompt.
        data = actor.path.read_bytes()
        actor.path.write_bytes(data[: data.index(b"\n", data.index(b'"task_complete"')) + 1])
    return actor


def replay(box, name, cut_at=None, *, ago=5.0):
    """An actor with no process for the first session, whose last record is so many seconds old.

    With ``cut_at``, its files stop before the first record that holds that text.
    """
    agent, recording = name.partition("/")[0], sessions_in(name)
    contents = {file: each.plain(file) for each in recording for file in each.files}
    for file, data in contents.items():
        if cut_at and (place := data.find(cut_at.encode())) >= 0:
            contents[file] = data[: data.rfind(b"\n", 0, place) + 1]
    shift = time.time() - ago - max(_times_in(b"".join(contents.values())))
    (box.home / _LISTS[agent]).mkdir(parents=True, exist_ok=True)
    for file, data in contents.items():
        (box.home / file).parent.mkdir(parents=True, exist_ok=True)
        (box.home / file).write_bytes(_shifted(data, shift))
    first = next(x for x in recording if any(not turn.get("subagent") for turn in x.turns))
    actor = _ACTORS[agent](box, first.id)
    actor.path = box.home / first.files[-1]
    return actor


def _times_in(data):
    return [parse_time(at.decode()) for at in _TIME.findall(data)]


def _shifted(data, seconds, earliest=0.0):
    def moved(at):
        return format_time(max(parse_time(at[0].decode()) + seconds, earliest)).encode()

    return _TIME.sub(moved, data)
