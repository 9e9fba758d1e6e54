"""Very long lines, and very long files."""

import os
import tracemalloc

from providers.reading import EVERYTHING, bytes_read, events_after, reader_of, steps_of, told
from tail.files import drafted, pad

from watchd.model import Message

MIB, GIB = 1 << 20, 1 << 30


def test_a_line_of_54_mib_is_read(engine, agent):
    cursor = engine.arm(agent.turn().id, until=EVERYTHING)
    agent.prompt()
    result = drafted(agent, agent.result, agent.call("cat big"), "???")
    agent.append(result.replace(b"???", b"x" * (54 * MIB)))
    agent.finish("Read it.")
    assert told(events_after(engine, cursor)) == ["Read it.", "[completed]"]


def test_a_long_line_that_comes_in_pieces_is_not_searched_again_for_each(agent):
    reader = reader_of(agent.turn().path)
    agent.prompt()
    steps_of(reader, Message)
    line = drafted(agent, agent.say, "x" * (8 * MIB))

    at_first, heard = bytes_read(), []
    for at in range(0, len(line), MIB // 4):
        agent.append(line[at : at + MIB // 4])
        heard += steps_of(reader, Message)
    assert [len(step.entries[0].text) for step in heard] == [8 * MIB]
    assert bytes_read() - at_first < 5 * len(line)


def test_records_that_replace_an_unfinished_long_line_are_read(agent):
    reader = reader_of(agent.turn().path)
    agent.prompt()
    steps_of(reader, Message)
    size = agent.path.stat().st_size
    for _ in range(2):
        agent.append(b"x" * (MIB // 2))
        assert not steps_of(reader, Message)

    os.truncate(agent.path, size)
    agent.say("In its place.")
    agent.append(b"y" * MIB)
    assert [step.entries[0].text for step in steps_of(reader, Message)] == ["In its place."]


def test_a_line_past_the_limit_is_a_gap_that_loses_only_that_line(engine, agent, monkeypatch):
    monkeypatch.setattr("watchd.tail.lines.MAX_LINE_BYTES", MIB)
    cursor = engine.arm(agent.turn().id, until=EVERYTHING)
    pad(agent, MIB)

    gap = engine.look(cursor)
    assert (gap["status"], gap["gap_reason"]) == ("gap", "corrupt")
    engine.restart()
    assert told(events_after(engine, gap["cursor"])) == ["Padded.", "[completed]"]


def test_memory_does_not_follow_the_file(agent):
    for _ in range(160):
        pad(agent, 100_000)
    reader = reader_of(agent.path)

    tracemalloc.start()
    try:
        messages = len(steps_of(reader, Message))
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert messages == 160
    assert peak < 4 * MIB


def test_arming_and_waiting_read_only_the_end_of_21_gib(engine, agent):
    os.truncate(agent.turn("First.").path, 21 * GIB)  # A hole, which takes no room on disk.
    agent.append(b"\n")
    agent.turn("Latest.")

    at_first = bytes_read()
    armed = engine.armed(agent.id, until=EVERYTHING)
    once_armed = bytes_read()
    agent.turn("New.")
    events = events_after(engine, armed["cursor"])

    assert armed["targets"][0]["last_turn"]["excerpt"] == "Latest."
    assert told(events) == ["New.", "[completed]"]
    assert once_armed - at_first < 32 * MIB
    assert bytes_read() - once_armed < 128 * MIB
