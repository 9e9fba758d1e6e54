"""In every recording, `done` comes alike whole and in pieces, and has the last turn's answer."""

import random
from contextlib import contextmanager
from unittest.mock import patch

import pytest
from providers.reading import events_after, history
from providers.recorded import NAMES, sessions_in
from providers.samples import SAMPLES, Sample, age

UNTIL = ["done", "turn_end"]
#: Of the changes, those after which it looks.
SHARE_SEEN = 0.15


@pytest.fixture(autouse=True)
def no_holds(monkeypatch):
    monkeypatch.setattr("watchd.watch.waiting._OVERTIME_SECONDS", 0)
    monkeypatch.setattr("watchd.watch.state.HOLD_SECONDS", -1)


@contextmanager
def no_time_passing():
    """However long this machine takes between two changes, the agent took no time."""
    with (
        patch("watchd.watch.state.SessionState._settled_in", return_value=3600.0),
        patch("watchd.watch.state.HOLD_SECONDS", 3600.0),
        patch("watchd.watch.work.events.BACKGROUND_SECONDS", float("inf")),
    ):
        yield


def append_lines(sessions, box):
    for session in sessions:
        for file in session.files:
            path = box.home / str(file).removesuffix(".zst")
            path.parent.mkdir(parents=True, exist_ok=True)
            for line in session.plain(file).splitlines(keepends=True):
                with path.open("ab") as transcript:
                    transcript.write(line)
                yield


def check(box, engine, ids, growth):
    cursors = {each: engine.arm(each, until=UNTIL, expect=True) for each in ids}
    seen, chance = {each: [] for each in ids}, random.Random(0)
    with no_time_passing():
        for _ in growth:
            for each in ids if chance.random() < SHARE_SEEN else ():
                events, rest = engine.drain(cursors[each])
                assert rest["status"] == "waiting", rest
                seen[each], cursors[each] = seen[each] + events, rest["cursor"]
    age(box)
    engine.restart()
    for each in ids:
        in_pieces = answers(seen[each] + events_after(engine, cursors[each]))
        whole = answers(history(engine, each, UNTIL))
        assert in_pieces == whole
        if history(engine, each, ["turn_end"]):
            last_turn = next(event for event in reversed(whole) if event[0] == "turn_end")
            assert whole[-1][0] in ("done", "background")
            assert whole[-1][1:4] == last_turn[1:4]


def answers(events):
    """Without `gone`, which rests on the process."""
    keys = ("kind", "turn_id", "outcome", "excerpt", "event_id", "files_changed", "denied")
    return [[each.get(key) for key in keys] for each in events if each.get("outcome") != "gone"]


@pytest.mark.parametrize("name", NAMES)
def test_claude_code_and_codex(box, engine, name):
    for live_folder in (".claude/sessions", ".codex/thread-writer-locks"):
        (box.home / live_folder).mkdir(parents=True)
    sessions = sessions_in(name)
    check(box, engine, [each.id for each in sessions if each.turns], append_lines(sessions, box))


@pytest.mark.parametrize("name", SAMPLES)
def test_the_other_agents(box, engine, name):
    sample = Sample(name)
    check(box, engine, [each["id"] for each in sample.with_turns], sample.grow(box))
