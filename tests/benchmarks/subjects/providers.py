"""From a write to the wake, for the other agents whose logs mark a turn's end."""

import json
import time
from uuid import uuid4

from benchmarks.measuring import Figure, pause, percentile
from watchd.util.times import format_time

TURNS = 200
SESSION = str(uuid4())


def copilot(box):
    def event(kind, **data):
        return _stamped(type=kind, data=data)

    yield box.home / f".copilot/session-state/{SESSION}/events.jsonl"
    yield [event("session.start", sessionId=SESSION, context={"cwd": str(box.cwd)})]
    while True:
        yield [event("user.message", content="Go."), event("assistant.turn_start")]
        yield [event("assistant.message", content="Done."), event("assistant.turn_end")]


def pi(box):
    def message(role, **rest):
        content = [{"type": "text", "text": "Done."}]
        return _stamped(type="message", message={"role": role, "content": content, **rest})

    yield box.home / f".pi/agent/sessions/--app--/2026-01-01T00-00-00-000Z_{SESSION}.jsonl"
    yield [_stamped(type="session", version=3, id=SESSION, cwd=str(box.cwd))]
    while True:
        yield [message("user")]
        yield [message("assistant", stopReason="stop")]


def cursor(box):
    def line(role):
        return {"role": role, "message": {"content": [{"type": "text", "text": "Done."}]}}

    yield box.home / f".cursor/projects/app/agent-transcripts/{SESSION}/{SESSION}.jsonl"
    yield [line("user"), line("assistant"), {"type": "turn_ended", "status": "success"}]
    while True:
        yield [line("user")]
        yield [line("assistant"), {"type": "turn_ended", "status": "success"}]


def measure(box):
    for agent in (copilot, pi, cursor):
        times = list(_latencies(box, agent(box)))
        note = f"p99 {percentile(times, 99):.1f} ms"
        yield Figure(f"{agent.__name__}, p50", percentile(times, 50), 30, "ms", note)


def _latencies(box, script):
    path = next(script)
    path.parent.mkdir(parents=True)
    with path.open("ab", buffering=0) as log:
        log.write(_lines(next(script)))
        follower = box.start("wait", "on", SESSION, "--until", "turn_end", "--follow")
        box.await_waits(1)
        for _ in range(TURNS):
            log.write(_lines(next(script)))
            ending = _lines(next(script))
            pause(0.01)
            began = time.perf_counter()
            log.write(ending)
            result = follower.result()
            yield (time.perf_counter() - began) * 1000
            assert [event["excerpt"] for event in result["events"]] == ["Done."]
    follower.close()
    box.await_waits(0)
    path.unlink()


def _stamped(**fields):
    return {"id": uuid4().hex, "timestamp": format_time(time.time()), **fields}


def _lines(records):
    return "".join(json.dumps(record) + "\n" for record in records).encode()
