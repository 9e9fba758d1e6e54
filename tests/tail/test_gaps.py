"""Each way to lose what was read has its reason, and a cursor to go on from."""

import os

import pytest
from providers.reading import EVERYTHING, events_after, told
from tail.files import overwrite, pad
from watch.scenes import blocked_wait


def truncate(agent):
    data = agent.path.read_bytes()
    os.truncate(agent.path, data.rindex(b"\n", 0, -1) + 1)


def empty(agent):
    os.truncate(agent.path, 0)


def rewrite_last_record(agent):
    overwrite(agent.path, b"Last.", b"Lost.")


def rewrite_head(agent):
    overwrite(agent.path, b"First.", b"Worst.")


def lengthen_first_line(agent):
    agent.path.write_bytes(agent.path.read_bytes().replace(b"}\n", b', "tag": 1}\n', 1))


def replace(agent):
    other = type(agent)(agent.box, root=agent.box.home / "other")
    pad(other, 2 * agent.path.stat().st_size)
    other.path.replace(agent.path)


def delete(agent):
    agent.path.unlink()


REASONS = {
    truncate: "truncated",
    empty: "truncated",
    rewrite_last_record: "rewritten",
    rewrite_head: "rewritten",
    lengthen_first_line: "rewritten",
    replace: "replaced",
    delete: "deleted",
}


@pytest.fixture
def cursor(engine, agent):
    """Far enough into the file that its head and its last record are checked apart."""
    if agent.provider == "codex":
        agent.describe(base_instructions="Long, as in a real rollout. " * 700)
    pad(agent.turn("First.", prompt="Go on. " * 50), 100_000)
    agent.prompt()
    agent.say("Last.")
    return engine.arm(agent.id, until=["message"])


def gap_in(result):
    assert (result["status"], result["events"]) == ("gap", []), result
    return result["gap_reason"], result["gap_target"]


@pytest.mark.parametrize(("change", "reason"), REASONS.items())
def test_a_gap_has_its_reason_and_a_cursor_at_the_present_end(
    engine, agent, cursor, change, reason
):
    assert events_after(engine, cursor) == []
    change(agent)
    assert gap_in(engine.look(cursor)) == (reason, agent.id)

    engine.restart()
    assert gap_in(gap := engine.look(cursor)) == (reason, agent.id)
    assert events_after(engine, gap["cursor"]) == []
    agent.turn("Next.")
    assert told(events_after(engine, gap["cursor"])) == ["Next."]


@pytest.mark.parametrize("change", [rewrite_last_record, delete])
def test_a_gap_ends_a_blocked_wait(engine, agent, cursor, change):
    waiting = blocked_wait(engine, cursor)
    change(agent)
    assert gap_in(waiting.result()) == (REASONS[change], agent.id)


def test_a_file_that_is_cut_and_grows_past_the_cursor_is_a_gap(engine, agent, cursor):
    truncate(agent)
    agent.turn("Written over it.")
    assert gap_in(engine.look(cursor)) == ("rewritten", agent.id)


def test_a_deleted_file_that_is_put_back_goes_on_where_it_was(engine, agent, cursor):
    kept = agent.turn("Unread.").path.rename(agent.box.home / "kept")
    assert gap_in(gap := engine.look(cursor)) == ("deleted", agent.id)
    kept.rename(agent.path)
    assert told(events_after(engine, gap["cursor"])) == ["Unread."]


def test_a_gap_in_one_target_takes_nothing_from_another(engine, claude, codex):
    cursor = engine.arm(claude.turn().id, codex.turn().id, until=EVERYTHING)
    delete(claude)
    codex.turn("Unharmed.")

    events, gap = engine.drain(cursor)
    assert told(events) == ["Unharmed.", "[completed]"]
    assert gap_in(gap) == ("deleted", claude.id)
    assert events_after(engine, gap["cursor"]) == []
