"""The inputs in tests/cases/codex give their right values, whole, in pieces and from any cursor."""

import json
import random
from itertools import pairwise
from pathlib import Path

import pytest
from harness import CodexActor
from providers.reading import EVERYTHING, events_after, history, reader_of, steps_of

CASES = Path(__file__).parents[1] / "cases" / "codex"
NAMES = sorted(path.name for path in CASES.iterdir())
PIECES = 9


class Thread(CodexActor):
    def __init__(self, box, source):
        super().__init__(box, source.stem[-36:])
        self.data, self.path = source.read_bytes(), self.path.with_name(source.name)
        self.meta = json.loads(self.data.partition(b"\n")[0])["payload"]
        self.append(b"")

    def pieces(self, seed):
        cuts = sorted(random.Random(seed).choices(range(len(self.data)), k=PIECES - 1))
        return [self.data[start:end] for start, end in pairwise([0, *cuts, len(self.data)])]


def threads_of(box, name):
    """The parent and its child, both still empty."""
    threads = [Thread(box, path) for path in (CASES / name).rglob("*.jsonl")]
    return sorted(threads, key=lambda thread: "parent_thread_id" in thread.meta)


@pytest.fixture(params=["whole", "in pieces"])
def play(request, box):
    def write(name, *, child_is_held=True):
        parent, child = threads_of(box, name)
        parent.launch()
        if child_is_held:
            child.launch()
        if request.param == "whole":
            parent.append(parent.data)
            child.append(child.data)
            return parent, child
        box.start("wait", "on", parent.id, "--until", "exit,blocked", "--timeout", 60)
        box.await_waits(1)  # So the daemon reads each piece as it comes.
        for own, childs in zip(parent.pieces(name), child.pieces(name), strict=True):
            parent.append(own)
            child.append(childs)
            box.json("ps", "--json")
        return parent, child

    return write


def wait(box, thread, *options, timeout=20):
    return json.loads(box.run("wait", "on", thread.id, "--timeout", timeout, *options).stdout)


def test_a_review_is_one_turn_with_the_findings(box, play):
    parent, _ = play("codex_review", child_is_held=False)
    (end,) = wait(box, parent, "--until", "turn_end", "--since", "start")["events"]
    assert (end["outcome"], end["excerpt"]) == ("completed", "The cache has a race in evict.")
    assert "inferred" not in end


def test_a_subagent_with_a_further_task_keeps_its_parent_at_work(box, play):
    parent, child = play("codex_followup")
    assert wait(box, parent, "--until", "idle", timeout=1)["status"] == "waiting"

    waiter = box.start("wait", "on", parent.id, "--until", "idle", "--timeout", 20)
    child.record("event_msg", type="task_complete", last_agent_message="Four.")
    assert [event["kind"] for event in waiter.result()["events"]] == ["idle"]


def test_a_subagent_whose_own_rollout_has_ended_holds_nothing_up(box, play):
    parent, _ = play("stale_subagent", child_is_held=False)
    assert [event["kind"] for event in wait(box, parent, "--until", "idle")["events"]] == ["idle"]


def test_the_approval_reviewer_is_no_worker(box, play):
    parent, reviewer = play("guardian")
    assert [row["session_id"] for row in box.json("ps", "--json")["sessions"]] == [parent.id]
    reader = reader_of(reviewer.path)
    reader.seek_end()
    assert reader.details.parent_id == parent.id


@pytest.mark.parametrize("name", NAMES)
def test_every_cursor_leads_to_the_same_events(name, box, engine, monkeypatch):
    monkeypatch.setattr("watchd.providers.kit.readers.jsonl._FIRST_REACH_BYTES", 300)
    monkeypatch.setattr("watchd.providers.kit.readers.jsonl._REACH_GROWTH", 2)
    for thread in threads_of(box, name):
        cursor, delivered, stops = engine.arm(thread.launch().id, until=EVERYTHING), [], {}
        for line in thread.data.splitlines(keepends=True):
            thread.append(line)
            result = engine.look(cursor, full=True)
            cursor, delivered = result["cursor"], delivered + result["events"]
            stops[cursor] = delivered
        whole = history(engine, thread.id)
        assert "turn_end" in [event["kind"] for event in whole]
        for cursor, before in stops.items():
            engine.restart()
            assert before + events_after(engine, cursor) == whole

        steps = steps_of(reader := reader_of(thread.path))
        for step in steps:
            (later := reader_of(thread.path)).seek(step.after)
            steps_of(later)
            assert later.turns.pause() == reader.turns.pause()
