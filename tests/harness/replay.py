"""Recordings of the real agents, put into a box as if they had just been made."""

import re
import time

from providers.recorded import sessions_in

from harness.actors import ClaudeActor, CodexActor
from watchd.util.times import format_time, parse_time

_TIME = re.compile(rb'(?<="timestamp":")[^"]+')
_ACTORS = {"claude": ClaudeActor, "codex": CodexActor}
#: The folders that show that this version of the agent announces its processes.
_LISTS = {"claude": ".claude/sessions", "codex": ".codex/thread-writer-locks"}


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
    latest = max(parse_time(at.decode()) for x in contents.values() for at in _TIME.findall(x))
    shift = time.time() - ago - latest

    def shifted(at):
        return format_time(parse_time(at[0].decode()) + shift).encode()

    (box.home / _LISTS[agent]).mkdir(parents=True, exist_ok=True)
    for file, data in contents.items():
        (box.home / file).parent.mkdir(parents=True, exist_ok=True)
        (box.home / file).write_bytes(_TIME.sub(shifted, data))
    first = next(x for x in recording if any(not turn.get("subagent") for turn in x.turns))
    actor = _ACTORS[agent](box, first.id)
    actor.path = box.home / first.files[-1]
    return actor
