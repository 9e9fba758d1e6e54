"""The search for background work has no limit. A second one reads little, and finds the same."""

import pickle
import random
from concurrent.futures import ThreadPoolExecutor
from enum import Enum
from threading import Event

import pytest
from harness.works import end_job, start_job
from providers.reading import reader_of
from providers.recorded import RECORDINGS
from tail.files import drafted, pad
from watch.scenes import another, begin, finish, only

from watchd.discovery.registry import ProviderRegistry
from watchd.providers.kit.readers.lookback import LOOKBACKS
from watchd.tail.blobs import Blob
from watchd.tail.chain import Spot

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
    monkeypatch.setattr("watchd.providers.kit.readers.lookback.STAGE_BYTES", 2000)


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


def test_a_job_holds_done_however_far_back_it_began(engine, agent):
    kind = "timer" if agent.provider == "claude" else "subagent"  # No process shows these.
    start_job(begin(agent), kind, "4242")
    for _ in range(45):
        agent.result(agent.call("cat big"), "x" * 1_000_000)
    agent.finish("It goes on.")
    for _ in range(4):  # So that no reader has to begin at the job's turn.
        agent.skew += 1
        pad(agent, 100_000)
    agent.skew += 1
    finish(begin(agent), "Not yet.")
    cursor = engine.arm(agent.id, until=["done"], since="prompt")
    ended = engine.wait(engine.arm(agent.id, until=["turn_end"], since="prompt"))
    assert only(ended, "background_work", "background_unknown") == (None, True)
    assert engine.look(engine.arm(agent.id, until=["idle"]))["status"] == "waiting"
    agent.skew += 1
    end_job(begin(agent), kind, "4242")
    finish(agent, "All over.")
    assert only(engine.wait(cursor), "kind", "excerpt") == ("done", "All over.")


def test_a_first_search_holds_up_no_other_wait(engine, long_session, monkeypatch):
    other, is_searching, may_go_on, read = another(long_session), Event(), Event(), Blob.read

    def slow_read(blob, offset, length):
        if blob.path == str(long_session.path) and 1_000_000 < offset < 2_000_000:
            is_searching.set()
            assert may_go_on.wait(60)
        return read(blob, offset, length)

    pad(other, 300_000)
    pad(other, 300_000)
    monkeypatch.setattr(Blob, "read", slow_read)
    monkeypatch.setattr(LOOKBACKS, "_kept", type(LOOKBACKS._kept)())
    with ThreadPoolExecutor() as pool:
        arming = pool.submit(engine.arm, long_session.id, until=["done"])
        try:
            assert is_searching.wait(60)
            other.skew += 1
            cursor = engine.arm(begin(other).id, until=["done"])
            finish(other, "Meanwhile.")
            assert only(engine.wait(cursor), "excerpt") == "Meanwhile."
            assert not arming.done()
        finally:
            may_go_on.set()
        assert arming.result()


def test_a_reader_far_back_does_not_search_from_the_start(long_session, monkeypatch):
    monkeypatch.setattr("watchd.providers.kit.readers.lookback.STAGE_BYTES", 50_000)
    monkeypatch.setattr(LOOKBACKS, "_kept", type(LOOKBACKS._kept)())
    at_end(long_session.path)
    [(_, lookback)] = LOOKBACKS._kept.values()
    assert len(lookback._by_stage) < 16
    for distance in (300_000, 1_000_000, 2_000_000):
        offset = long_session.path.stat().st_size - distance
        assert offset - lookback.checkpoint(Spot(0, offset)).until.offset < distance


def test_a_job_that_was_appended_again_stays_over(claude):
    claude.skew = -1000
    claude.turn().prompt()
    claude.append(start := drafted(claude, start_job, claude, "command", "4242"))
    end_job(claude, "command", "4242")
    claude.finish()
    for addition in (b"", start):
        claude.append(addition)
        for _ in range(10):
            claude.skew += 2
            pad(claude, 30_000)
        assert not at_end(claude.path).turns.jobs


def test_a_waiters_decoder_keeps_nothing_of_work_that_is_over(agent):
    reader, sizes = reader_of(agent.turn().path), []
    for batch in range(2):
        for number in range(100):
            agent.prompt()
            for step in (start_job, end_job):
                step(agent, "subagent", f"{batch}{number:03}")
            agent.finish()
        reader.read(())
        sizes.append(len(pickle.dumps(reader._decoder)))
    assert sizes[1] < sizes[0] + 200


def test_a_search_keeps_few_of_the_calls_that_only_mention_background_work(claude):
    claude.turn().prompt()
    for number in range(400):
        claude.result(claude.call(f"grep background {number}.css"), "Nothing.")
    claude.finish()
    for _ in range(10):
        pad(claude, 30_000)
    at_end(claude.path)
    _, lookback = next(reversed(LOOKBACKS._kept.values()))
    assert 0 < len(lookback._recent[-1].decoder().turns.current.pending) < 100


@pytest.mark.usefixtures("narrow_view")
def test_a_reader_at_any_turn_has_the_jobs_of_one_that_read_all(agent, monkeypatch):
    chance, agent.skew, due = random.Random(0), -1000, {}
    whole = reader_of(agent.turn().path)
    for number in range(60):
        agent.skew += 2
        agent.prompt()
        chance.choice([start_job, end_job])(agent, "command", str(number - chance.randrange(4)))
        agent.finish()
        assert_as_if_first(agent.path, monkeypatch)
        whole.read(())
        due[whole.position] = list(whole.turns.jobs)
    assert len(set(map(len, due.values()))) > 2
    for position in chance.sample(list(due), len(due)):
        (reader := reader_of(agent.path)).seek(position)
        assert list(reader.turns.jobs) == due[position]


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
