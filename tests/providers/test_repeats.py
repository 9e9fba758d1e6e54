"""Claude Code appends old records again on a resume or a compaction, with their ids and times."""

import pytest
from providers.reading import EVERYTHING, events_after, gist, history, told
from tail.files import pad


@pytest.fixture(params=["short file", "long file"], autouse=True)
def view(request, monkeypatch):
    """In a long file, a reader that begins at a cursor has not seen the first of each pair."""
    if request.param == "long file":
        monkeypatch.setattr("watchd.providers.kit.readers.jsonl._FIRST_REACH_BYTES", 300)
        monkeypatch.setattr("watchd.providers.kit.readers.jsonl._REACH_GROWTH", 2)


@pytest.fixture
def old_lines(claude):
    """Those of the first two turns of three, which lie a minute apart."""
    for claude.skew, answer in ((-180, "First."), (-120, "Second.")):
        claude.turn(answer)
    lines = claude.path.read_bytes().splitlines(keepends=True)
    claude.skew = -60
    pad(claude, 5000)
    claude.skew = 0
    return lines


def test_repeats_wake_nobody_wherever_the_watch_began(engine, claude, old_lines):
    cursors = [engine.arm(claude.id, until=EVERYTHING)]
    for line in old_lines:
        claude.append(line)
        assert events_after(engine, cursors[0]) == []
        cursors.append(engine.arm(claude.id, until=EVERYTHING))
    claude.turn("New.")

    due = history(engine, claude.id)[-2:]
    assert told(due) == ["New.", "[completed]"]
    for cursor in cursors:
        engine.restart()
        assert events_after(engine, cursor) == due


def test_repeats_are_read_once(claude, old_lines):
    once = gist(claude)
    claude.append(b"".join(old_lines))
    assert gist(claude) == once


def test_repeats_do_not_end_the_turn_that_they_land_in(engine, claude, old_lines):
    claude.prompt()
    before = engine.arm(claude.id, until=EVERYTHING)
    claude.append(b"".join(old_lines))
    after = engine.arm(claude.id, until=EVERYTHING)
    claude.finish("New.")
    for cursor in (before, after):
        engine.restart()
        assert told(events_after(engine, cursor)) == ["New.", "[completed]"]


def test_a_repeat_is_not_the_last_turn(engine, claude, old_lines):
    claude.append(b"".join(old_lines))
    assert engine.armed(claude.id)["targets"][0]["last_turn"]["excerpt"] == "Padded."
    latest = engine.arm(claude.id, until=EVERYTHING, since="prompt")
    assert told(events_after(engine, latest)) == ["Padded.", "[completed]"]


def test_a_new_record_is_news_although_the_clock_has_stepped_back(engine, claude, old_lines):
    cursor = engine.arm(claude.id, until=EVERYTHING)
    claude.skew = -3600
    claude.turn("New.")
    engine.restart()
    assert told(events_after(engine, cursor)) == ["New.", "[completed]"]


def test_a_turn_begun_after_the_clock_stepped_back_is_the_last_turn(engine, claude, old_lines):
    claude.skew = -3600
    claude.turn("New.")
    assert engine.armed(claude.id)["targets"][0]["last_turn"]["excerpt"] == "New."
