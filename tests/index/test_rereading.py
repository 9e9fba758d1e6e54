"""A session that is read again is first compared with its rows, and merged only if it differs."""

import tracemalloc

import pytest
from harness import ClaudeActor
from index.asking import page, ran
from index.test_kept import edit, in_the_files, shown


@pytest.fixture
def small_batches(monkeypatch):
    monkeypatch.setattr("watchd.providers.kit.readers.jsonl._SCANNED_RECORDS", 3)


def replace_with_a_copy(path):
    (copy := path.with_name("copy")).write_bytes(path.read_bytes())
    copy.replace(path)


def test_a_copy_changes_nothing_and_what_follows_it_is_added(engine, agent, small_batches):
    ran(agent.turn("One.", "First"), "ls", "files").prompt("Second")
    agent.fail("Out of credit")
    before = page(engine, agent.id, tools=True)

    replace_with_a_copy(agent.path)
    assert page(engine, agent.id, tools=True) == before

    replace_with_a_copy(agent.turn("Three.", "Third").path)
    *old, third, three = page(engine, agent.id, tools=True)["messages"]
    assert (old, third["text"], three["text"]) == (before["messages"], "Third", "Three.")


@pytest.mark.parametrize("at", [0, 2, 4])
@pytest.mark.parametrize("change", ["edited", "blanked", "removed"])
def test_a_difference_in_any_batch_is_merged(box, engine, agent, small_batches, at, change):
    expected = [text for number in range(5) for text in (f"Ask {number}", f"Reply {number}")]
    for number in range(5):
        agent.turn(f"Reply {number}", f"Ask {number}")
    assert shown(engine, agent.id) == expected

    old, place = f"Reply {at}", slice(2 * at + 1, 2 * at + 2)
    if change == "removed":
        lines = agent.path.read_text().splitlines(keepends=True)
        edit(agent.path, next(line for line in lines if old in line), "")
    else:
        edit(agent.path, old, "Changed" if change == "edited" else " " * len(old))
    expected[place] = {"edited": ["Changed"], "blanked": [], "removed": [f"{old}*"]}[change]

    assert shown(engine, agent.id) == expected
    assert page(engine, agent.id)["session"]["message_count"] == len(expected)
    engine.call("sync")
    assert in_the_files(box, old.encode()) == (change == "removed")


def test_memory_does_not_follow_the_text_of_a_session_that_was_copied(box, engine, monkeypatch):
    monkeypatch.setattr("watchd.providers.kit.readers.jsonl._SCANNED_RECORDS", 20)
    agent, peaks, message = ClaudeActor(box), [], "x" * 10_000
    for turns in (200, 400):
        for _ in range(turns):
            agent.turn(message)
        engine.call("sync")
        replace_with_a_copy(agent.path)
        tracemalloc.start()
        try:
            engine.call("sync")
            peaks.append(tracemalloc.get_traced_memory()[1])
        finally:
            tracemalloc.stop()
    assert peaks[1] - peaks[0] < 400 * len(message) / 4
