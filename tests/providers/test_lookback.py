"""A second search for background work reads little, and finds what a first one would."""

import random
from enum import Enum

import pytest
from harness.works import end_job, start_job
from providers.reading import reader_of
from providers.recorded import RECORDINGS
from tail.files import pad

from watchd.discovery.registry import ProviderRegistry
from watchd.providers.kit.readers.lookback import LOOKBACKS
from watchd.tail.blobs import Blob

LOGS = [
    path
    for agent in ("claude", "codex", "copilot")
    for path in sorted((RECORDINGS / agent).glob("*/home/**/*.jsonl"))
    if any(word in str(path) for word in ("background", "subagent", "compact", "goal", "resume"))
]


def at_end(path):
    (reader := reader_of(path)).seek_end(with_jobs=True)
    return reader


def state_of(value):
    if isinstance(value, dict):
        return {key: state_of(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return list(map(state_of, value))
    fields = getattr(value, "__struct_fields__", None) or getattr(value, "__slots__", None)
    if isinstance(value, Enum) or not (fields := fields or getattr(value, "__dict__", None)):
        return value
    return {name: state_of(getattr(value, name)) for name in fields}


def assert_as_if_first(path, monkeypatch):
    again = at_end(path)
    with monkeypatch.context() as patch:
        patch.setattr(LOOKBACKS, "_kept", type(LOOKBACKS._kept)())
        first = at_end(path)
    assert (again.position, state_of(again.turns)) == (first.position, state_of(first.turns))


@pytest.fixture
def narrow_view(monkeypatch):
    monkeypatch.setattr("watchd.providers.kit.readers.jsonl._FIRST_REACH_BYTES", 300)
    monkeypatch.setattr("watchd.providers.kit.readers.jsonl._REACH_GROWTH", 2)


@pytest.fixture
def long_session(agent):
    """Of 6 MB, with a command that has been running since near its start."""
    agent.skew = -20_000
    pad(agent, 20_000)
    agent.prompt()
    start_job(agent, "command", "4242")
    agent.finish()
    for _ in range(200):
        agent.skew += 60
        pad(agent, 30_000)
    assert list(at_end(agent.path).turns.jobs) == ["4242"]
    return agent


def test_arming_again_reads_little_even_after_more_turns(engine, long_session, monkeypatch):
    lengths, read = [], Blob.read
    engine.arm(long_session.id, until=["done"], since="prompt")
    monkeypatch.setattr(Blob, "read", lambda *args: lengths.append(args[2]) or read(*args))
    for since in ("now", "prompt", "now"):
        lengths.clear()
        engine.arm(long_session.id, until=["idle"] if since == "now" else ["done"], since=since)
        assert 0 < sum(lengths) < long_session.path.stat().st_size * 0.7
        assert list(at_end(long_session.path).turns.jobs) == ["4242"]
        long_session.skew += 60
        pad(long_session, 30_000)


@pytest.mark.parametrize("change", ["edited", "rewritten longer", "replaced", "cut", "ended"])
def test_what_was_found_does_not_outlast_a_change(long_session, change):
    path, old = long_session.path, long_session.path.read_bytes()
    if change == "edited":
        path.write_bytes(old.replace(b"4242", b"7777"))
    elif change == "rewritten longer":
        path.write_bytes(old.replace(b"4242", b"77777"))
    elif change == "replaced":
        (other := path.with_suffix(".new")).write_bytes(old.replace(b"4242", b"7777"))
        other.replace(path)
        long_session.turn()
    elif change == "cut":
        path.write_bytes(b"".join(x for x in old.splitlines(keepends=True) if b"4242" not in x))
    else:
        long_session.prompt()
        end_job(long_session, "command", "4242")
        long_session.finish()
        for _ in range(10):
            long_session.skew += 60
            pad(long_session, 30_000)
    due = {"rewritten longer": ["77777"], "cut": [], "ended": []}.get(change, ["7777"])
    assert list(at_end(path).turns.jobs) == due


@pytest.mark.usefixtures("narrow_view")
def test_the_window_is_the_same_with_and_without_an_earlier_search(agent, monkeypatch):
    monkeypatch.setattr("watchd.providers.kit.readers.jsonl.JOB_WINDOW_BYTES", 20_000)
    chance, agent.skew, counts = random.Random(0), -1000, set()
    for number in range(60):
        agent.skew += 2
        agent.prompt()
        chance.choice([start_job, end_job])(agent, "command", str(number - chance.randrange(4)))
        agent.finish()
        assert_as_if_first(agent.path, monkeypatch)
        counts.add(len(at_end(agent.path).turns.jobs))
    assert len(counts) > 2


@pytest.mark.usefixtures("narrow_view")
def test_recordings_are_read_alike_as_they_grow(tmp_path, monkeypatch):
    logs = [each for each in LOGS if ProviderRegistry().owner_of(str(each))]
    assert len(logs) > 20
    for log in logs:
        (path := tmp_path / log.relative_to(RECORDINGS)).parent.mkdir(parents=True, exist_ok=True)
        lines = log.read_bytes().splitlines(keepends=True)
        for count in range(0, len(lines), step := 1 + len(lines) // 10):
            with path.open("ab") as file:
                file.writelines(lines[count : count + step])
            assert_as_if_first(path, monkeypatch)


def test_a_turn_that_was_appended_again_is_told_from_far_back(claude):
    claude.skew = -1000
    pad(claude, 300_000)
    start = claude.path.stat().st_size
    for _ in range(8):
        claude.skew += 2
        pad(claude, 30_000)
    old = claude.path.read_bytes()[start:]
    claude.skew += 2
    pad(claude, 600_000)
    claude.turn("The last.")
    last = at_end(claude.path).turns.last
    claude.append(old)
    assert at_end(claude.path).turns.last == last


def test_what_was_kept_for_a_moved_transcript_is_dropped(long_session):
    earlier = str(long_session.path)
    assert earlier in [path for _, path in LOOKBACKS._kept]
    at_end(long_session.path.rename(long_session.path.with_stem(f"0{long_session.path.stem}")))
    assert earlier not in [path for _, path in LOOKBACKS._kept]
