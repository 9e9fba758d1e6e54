"""Each case gives its events through the command, in pieces, and from every position."""

import random
from itertools import pairwise

import pytest
from harness import ClaudeActor
from providers.claude_cases import CASES, NAMES, case_of, install, outcomes, transcript_of
from providers.reading import reader_of, steps_of

from watchd.model import Damage, Message, Prompt, TurnEnd, TurnStart, Unknown

WITH_EVENTS = [name for name in NAMES if case_of(name)["sessions"]]
PIECES = 6


@pytest.fixture
def narrow_view(monkeypatch):
    """Cases are small. This makes a reader rebuild its state as it would in a long file."""
    monkeypatch.setattr("watchd.providers.kit.readers.jsonl._FIRST_REACH_BYTES", 300)
    monkeypatch.setattr("watchd.providers.kit.readers.jsonl._REACH_GROWTH", 2)


@pytest.mark.parametrize("name", WITH_EVENTS)
def test_the_command_gives_the_turn_ends(box, name):
    for session_id, expected in install(name, box).items():
        events = []
        cursor = box.arm(session_id, "--since", "start", "--until", "turn_end")
        while len(events) < len(expected["turn_end"]):
            result = box.json("wait", cursor, "--timeout", "20")
            cursor, events = result["cursor"], events + result["events"]
        assert outcomes(events) == expected["turn_end"]


@pytest.mark.parametrize("until", ["turn_end", "done"])
@pytest.mark.parametrize("name", WITH_EVENTS)
def test_the_same_events_come_in_pieces_and_from_any_cursor(
    box, engine, monkeypatch, narrow_view, name, until
):
    def wait_for_evidence(seconds):
        for constant in ("HOLD_SECONDS", "SILENCE_SECONDS", "_OVERRULE_SECONDS"):
            monkeypatch.setattr(f"watchd.watch.state.{constant}", seconds)

    for session_id, expected in install(name, box).items():
        path = transcript_of(box.home, session_id)
        data = path.read_bytes()
        path.write_bytes(b"")
        wait_for_evidence(float("inf"))
        cursor = engine.arm(session_id, until=[until], since="start")
        stops, delivered = {cursor: []}, []
        cuts = sorted(random.Random(name).choices(range(len(data)), k=PIECES - 1))
        for start, end in pairwise([0, *cuts, len(data)]):
            with path.open("ab") as transcript:
                transcript.write(data[start:end])
            events, rest = engine.drain(cursor)
            cursor, delivered = rest["cursor"], delivered + events
            stops[cursor] = delivered
        wait_for_evidence(0)
        for cursor, delivered in stops.items():
            engine.restart()
            assert outcomes(delivered + engine.drain(cursor)[0]) == expected[until]


@pytest.mark.parametrize("name", NAMES)
def test_a_reader_goes_on_alike_from_every_entry(narrow_view, name):
    kinds = Prompt, Message, TurnStart, TurnEnd
    for path in (CASES / name).rglob("*.jsonl"):
        if path.stem != "journal":
            assert steps_of(reader_of(path), Unknown, Damage) == []
            steps = steps_of(reader_of(path), *kinds)
            for number, step in enumerate(steps):
                reader = reader_of(path)
                reader.seek(step.before)
                assert steps_of(reader, *kinds) == steps[number:]


@pytest.mark.parametrize("name", [name for name in NAMES if "run" in case_of(name)])
def test_done_is_what_the_run_itself_reported(box, engine, name):
    install(name, box)
    run = case_of(name)["run"]
    ClaudeActor(box, run["session"]).launch().kill()
    for path in box.home.rglob("*.jsonl"):
        path.touch()  # A checkout may give them any time, and they were written during the run.
    [done] = engine.wait(engine.arm(run["session"], since="start"))["events"]
    assert run == {
        "session": done["session_id"],
        "outcome": done["outcome"],
        "answer": done.get("excerpt"),
        "files_changed": sorted(done.get("files_changed", [])),
        "denied": [each["tool"] for each in done.get("denied", [])],
    }
