"""Real agents' transcripts give the turns that their scripts played, however they are read."""

import random
import shutil
from functools import partial
from itertools import pairwise

import pytest
from providers.reading import EVERYTHING, events_after, history, reader_of, steps_of
from providers.recorded import NAMES, sessions_in

from watchd.model import Compaction, Damage, Message, Prompt, ToolCall, ToolResult, TurnEnd, Unknown

PIECES = 7
CONVERSATION = (Prompt, Message, ToolCall, ToolResult, Compaction, TurnEnd)

pytestmark = pytest.mark.parametrize("name", NAMES)


@pytest.fixture(autouse=True)
def narrow_view(monkeypatch):
    """Recordings are small. This makes a reader rebuild its state as it would in a long file."""
    monkeypatch.setattr("watchd.providers.kit.readers.jsonl._FIRST_REACH_BYTES", 300)
    monkeypatch.setattr("watchd.providers.kit.readers.jsonl._REACH_GROWTH", 4)


@pytest.fixture
def patience(monkeypatch):
    def set_to(seconds):
        """How long silence or an absent process takes to end a turn."""
        for constant in ("HOLD_SECONDS", "SILENCE_SECONDS"):
            monkeypatch.setattr(f"watchd.watch.state.{constant}", seconds)

    return set_to


def test_the_same_turns_come_whole_in_pieces_and_from_any_cursor(name, box, engine, patience):
    for live_folder in (".claude/sessions", ".codex/thread-writer-locks"):
        (box.home / live_folder).mkdir(parents=True)
    for session in sessions_in(name):
        patience(float("inf"))
        stops = play(session, box.home, engine, random.Random(name))
        patience(0)

        engine.restart()
        whole = history(engine, session.id)
        assert turns_in(whole) == [expected(turn) for turn in session.turns]
        assert len({event["event_id"] for event in whole}) == len(whole)
        for cursor, delivered in stops.items():
            engine.restart()
            assert delivered + events_after(engine, cursor) == whole


def test_a_reader_goes_on_alike_from_every_entry(name):
    for session in sessions_in(name):
        open_reader = partial(reader_of, session.home / session.files[0])
        steps = steps_of(open_reader(), *CONVERSATION)
        for number, step in enumerate(steps):
            reader = open_reader()
            reader.seek(step.before)
            assert steps_of(reader, *CONVERSATION) == steps[number:]


def test_every_record_is_understood_and_the_prompts_are_the_users(name):
    for session in sessions_in(name):
        reader = reader_of(session.home / session.files[0])
        entries = [entry for step in steps_of(reader) for entry in step.entries]
        assert [entry for entry in entries if isinstance(entry, Unknown | Damage)] == []
        typed = [entry.text for entry in entries if isinstance(entry, Prompt) and entry.by_user]
        subagent = any(turn.get("subagent") for turn in session.turns)
        if subagent:
            assert reader.details.parent_id in {other.id for other in sessions_in(name)}
        else:
            assert typed == [text for turn in session.turns for text in typed_in(turn)]
        if session.turns:
            assert (reader.details.cwd, bool(reader.details.parent_id)) == (
                "/tmp/demo/app",
                subagent,
            )


def play(session, home, engine, chance):
    """Append the files in random pieces. Gives each cursor met, with the events before it."""
    cursor, delivered, stops = None, [], {}
    for file in session.files:
        path, data = home / str(file).removesuffix(".zst"), session.plain(file)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
        cursor = cursor or engine.arm(session.id, until=EVERYTHING, since="start")
        cuts = [0, *sorted(chance.choices(range(len(data) + 1), k=PIECES - 1)), len(data)]
        for start, end in pairwise(cuts):
            with path.open("ab") as transcript:
                transcript.write(data[start:end])
            result = engine.look(cursor, full=True)
            assert result["status"] in ("event", "waiting")
            cursor, delivered = result["cursor"], delivered + result["events"]
            stops[cursor] = delivered
        if file.suffix == ".zst":
            shutil.copy(session.home / file, home / file)
            path.unlink()
    return stops


def turns_in(events):
    turns, messages = [], []
    for event in events:
        if event["kind"] == "message":
            messages.append(event["excerpt"])
            continue
        # Silence ends the last turn of a version that marks nothing. That is no guess at failure.
        guessed = event.get("inferred", False) and event["reason"] != "silence"
        turns.append((messages, event["outcome"], event.get("excerpt"), guessed))
        assert ("failure" in event) == (event["outcome"] == "failed")
        messages = []
    assert messages == []
    return turns


def expected(turn):
    outcome = turn["outcome"]
    if outcome is None or (turn.get("end_not_in_transcript") and outcome != "completed"):
        return turn["messages"], "interrupted", None, True
    return turn["messages"], outcome, turn["final_text"], "failure_not_in_transcript" in turn


def typed_in(turn):
    if turn.get("started_by") == "! command":
        return [f"!{turn['prompt']}"]
    if "started_by" in turn:
        return []
    return [turn["prompt"], *([turn["joined_by"]] if "joined_by" in turn else [])]
