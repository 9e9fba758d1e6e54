"""What the library's tests share."""

import json
import shutil
import signal
import sys
from pathlib import Path

from providers.samples import build_database

RECORDINGS = Path(__file__).parents[1] / "recordings"


def files_in(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def records_of(path):
    return [json.loads(line) for line in Path(path).read_bytes().splitlines()]


def install(box, recording):
    """A recording's files, as if its agent had written them in this home."""
    shutil.copytree(RECORDINGS / recording / "home", box.home, dirs_exist_ok=True)
    for dump in list(box.home.rglob("*.db.sql")):
        build_database(dump.with_suffix(""), dump.read_text())
        dump.unlink()


def main_session(engine):
    """The latest that is no subagent."""
    found = engine.call("list")["sessions"]
    return next(each["session_id"] for each in found if "parent_id" not in each)


def said(engine, session, **wanted):
    shown = engine.call("show", session=session, **wanted)
    return [each["text"] for each in shown["messages"]]


def configure(box, text):
    box.state.mkdir(exist_ok=True)
    (box.state / "config.toml").write_text(text)


def add_subagent(claude):
    path = claude.path.with_suffix("") / "subagents" / "agent-a1b2c3d4e.jsonl"
    path.parent.mkdir(parents=True)
    record = {"type": "user", "sessionId": claude.id, "cwd": claude.cwd, "isSidechain": True}
    path.write_text(json.dumps(record | {"agentId": "a1b2c3d4e"}) + "\n")
    return path


def start_killer(box):
    """Gives a function that makes a call, kills it at a step, and says whether it got so far."""
    killer = box.start_program([sys.executable, str(Path(__file__).with_name("killer.py"))])

    def run(step, method, counting=(), **params):
        killer.process.stdin.write(json.dumps([step, counting, method, params]).encode() + b"\n")
        killer.process.stdin.flush()
        code = killer.result()
        assert code in (0, -signal.SIGKILL)
        return code != 0

    return run
