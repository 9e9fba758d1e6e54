"""What changes a transcript's file and loses nothing, and so is no gap."""

import shutil

import pytest
from providers.reading import EVERYTHING, events_after, history, told
from tail.files import compress, elsewhere, pad
from watch.scenes import blocked_wait, only


def turns(*answers):
    return [each for answer in answers for each in (answer, "[completed]")]


def leave_stub(agent, path):
    """A file with the session's name, which holds none of its conversation."""
    real, agent.path = agent.path, path
    if agent.provider == "claude":
        agent.write({"type": "custom-title", "customTitle": "Stub", "sessionId": agent.id})
    else:
        agent.describe()
    agent.path = real


@pytest.fixture
def cursor(engine, agent):
    cursor = engine.arm(agent.turn("Seen.").id, until=EVERYTHING)
    assert events_after(engine, cursor) == []
    return cursor


def test_a_moved_file_is_read_on(engine, agent, cursor):
    agent.path = agent.turn("Before.").path.rename(elsewhere(agent))
    agent.turn("After.")
    assert told(events_after(engine, cursor)) == turns("Before.", "After.")


def test_a_blocked_wait_follows_a_move(engine, agent):
    waiting = blocked_wait(engine, engine.arm(agent.turn().id, until=["turn_end"]))
    agent.path = agent.path.rename(elsewhere(agent))
    agent.turn("Moved.")
    assert only(waiting.result(), "excerpt") == "Moved."


def test_an_identical_copy_in_the_files_place_is_the_same_file(engine, agent, cursor):
    shutil.copy(agent.path, agent.box.home / "copy").replace(agent.path)
    agent.turn("After.")
    assert told(events_after(engine, cursor)) == turns("After.")


def test_of_two_copies_the_one_that_grows_is_read(engine, agent, cursor):
    agent.path = shutil.copy(agent.path, elsewhere(agent))
    assert events_after(engine, cursor) == []
    agent.turn("After.")
    assert told(events_after(engine, cursor)) == turns("After.")


def test_a_stub_elsewhere_is_not_the_session(engine, agent, cursor):
    leave_stub(agent, elsewhere(agent))
    agent.turn("After.")
    assert told(events_after(engine, cursor)) == turns("After.")
    assert told(history(engine, agent.id)) == turns("Seen.", "After.")


def test_a_stub_that_a_move_leaves_behind_is_not_the_session(engine, agent, cursor):
    old, agent.path = agent.path, agent.path.rename(elsewhere(agent))
    leave_stub(agent, old)
    agent.turn("After.")
    assert told(events_after(engine, cursor)) == turns("After.")


def test_a_stub_that_comes_first_gives_way_to_the_transcript(engine, claude):
    expected = engine.arm(claude.id, until=["turn_end"], expect=True)
    leave_stub(claude, elsewhere(claude))
    cursors = expected, engine.look(expected)["cursor"], engine.arm(claude.id, until=["turn_end"])
    waiting = blocked_wait(engine, cursors[-1])

    claude.turn("First.")
    assert only(woken := waiting.result(), "excerpt") == "First."
    for cursor in cursors:
        engine.restart()
        assert events_after(engine, cursor) == woken["events"]
    claude.turn("Second.")
    assert only(engine.look(woken["cursor"]), "excerpt") == "Second."


def test_a_cursor_knows_its_file_from_a_longer_namesake(engine, agent, cursor):
    pad(namesake := type(agent)(agent.box, agent.id, root=agent.box.home / "other"), 10_000)
    namesake.path.rename(elsewhere(agent))
    agent.turn("After.")
    assert told(events_after(engine, cursor)) == turns("After.")


def test_a_rollout_is_one_session_while_it_is_compressed_and_resumed(engine, codex):
    cursor = engine.arm(codex.turn("Seen.").id, until=EVERYTHING)
    plain, due = codex.turn("Unread.").path.read_bytes(), events_after(engine, cursor)
    packed = codex.path.with_name(codex.path.name + ".zst")
    for change in (
        packed.touch,
        lambda: packed.write_bytes(compress(codex.path).read_bytes()[:-20]),
        lambda: compress(codex.path),
        codex.path.unlink,
        lambda: codex.path.write_bytes(plain[:100]),
        lambda: codex.path.write_bytes(plain),
        packed.unlink,
    ):
        change()
        assert events_after(engine, cursor) == due
        assert [each["session_id"] for each in engine.armed(codex.id[:30])["targets"]] == [codex.id]

    codex.turn("Resumed.")
    assert told(events_after(engine, cursor)) == turns("Unread.", "Resumed.")


def test_a_wait_armed_on_a_compressed_rollout_wakes_when_it_is_resumed(engine, codex):
    pad(codex, 2 << 20)
    plain, packed = codex.path.read_bytes(), compress(codex.path)
    codex.path.unlink()
    waiting = blocked_wait(engine, engine.arm(codex.id, until=["turn_end"]))

    codex.path.write_bytes(plain)
    packed.unlink()
    codex.turn("Resumed.")
    assert only(waiting.result(), "excerpt") == "Resumed."


def test_a_blocked_wait_follows_a_thread_to_a_rollout_in_another_days_folder(engine, codex):
    waiting = blocked_wait(engine, engine.arm(codex.turn().id, until=["turn_end"]))
    codex.path = codex.root / "sessions/2099/01/01" / codex.path.name
    codex.new_rollout()
    codex.turn("Rewound.")
    assert only(waiting.result(), "excerpt") == "Rewound."
