"""Watches with several targets."""

import pytest
from harness import CodexActor, until
from watch.scenes import HOUR, age, ask_permission, begin, excerpts, finish, only, team

from watchd.errors import InvalidArgument
from watchd.util.wire import render
from watchd.watch.subscriptions import SessionSubscription

RESULT_BYTES = 32 << 10


def ids(agents):
    return [agent.id for agent in agents]


def size_of(result):
    return len(render(result).encode())


def test_without_all_any_target_returns(engine, claude, codex):
    cursor = engine.arm(begin(claude).id, begin(codex).id, until=["turn_end"], channels=["news"])
    finish(codex)
    ended = engine.wait(cursor)
    assert only(ended, "session_id", "provider") == (codex.id, "codex")
    assert [target.get("state") for target in ended["targets"]] == ["running", "idle", None]

    engine.call("signal", channel="news", body="Hello.")
    assert only(engine.wait(ended["cursor"]), "kind", "body") == ("signal", "Hello.")


def test_all_waits_for_every_kind_of_target_and_a_timeout_consumes_nothing(engine, claude, codex):
    cursor = engine.arm(
        begin(claude).id, begin(codex).id, channels=["news"], until=["turn_end"], all=True
    )
    finish(claude, "From Claude.")
    engine.call("signal", channel="news", body="Hello.")
    early = engine.look(cursor)
    assert (early["status"], early["events"], early["pending"]) == ("waiting", [], [codex.id])

    finish(codex, "From Codex.")
    result = engine.wait(early["cursor"])
    texts = [event.get("excerpt") or event["body"] for event in result["events"]]
    assert texts == ["From Claude.", "From Codex.", "Hello."]
    assert "pending" not in result


def test_all_gives_each_first_match_and_leaves_the_rest(engine, claude, codex):
    cursor = engine.arm(claude.turn().id, codex.turn().id, until=["turn_end"], all=True)
    claude.turn("a1").turn("a2")
    codex.turn("b1").turn("b2")
    first = engine.wait(cursor)
    assert excerpts(first) == ["a1", "b1"]
    assert excerpts(engine.wait(first["cursor"])) == ["a2", "b2"]


def test_all_returns_early_for_a_blocked_target_and_consumes_only_that(engine, claude, codex):
    cursor = engine.arm(begin(claude).id, begin(codex).id, until=["idle", "blocked"], all=True)
    age(finish(codex, "From Codex.").path, HOUR)
    call = ask_permission(claude, "git push")
    early = engine.wait(cursor)
    assert only(early, "kind", "session_id") == ("blocked", claude.id)
    assert early["pending"] == [claude.id]
    assert engine.look(early["cursor"])["status"] == "waiting"

    claude.result(call, "")
    finish(claude, "From Claude.")
    assert excerpts(engine.wait(early["cursor"])) == ["From Claude.", "From Codex."]


def test_all_returns_early_for_a_stalled_target(engine, claude, codex):
    cursor = engine.arm(begin(claude).id, begin(codex).id, until=["idle", "stalled"], all=True)
    age(codex.path, HOUR)
    early = engine.wait(cursor)
    assert only(early, "kind", "session_id") == ("stalled", codex.id)
    assert early["pending"] == [claude.id, codex.id]


def test_all_returns_early_for_a_gap_and_consumes_only_that(engine, claude, codex):
    cursor = engine.arm(claude.turn().id, codex.turn().id, until=["turn_end"], all=True)
    codex.turn("From Codex.")
    claude.path.write_bytes(b"")
    gap = engine.wait(cursor)
    assert (gap["status"], gap["gap_target"], gap["pending"]) == ("gap", claude.id, [claude.id])
    claude.turn("From Claude.")
    assert excerpts(engine.wait(gap["cursor"])) == ["From Claude.", "From Codex."]


@pytest.mark.parametrize("outcome", ["completed", "failed"])
def test_a_hundred_targets_have_a_short_cursor_and_results_that_fit(engine, box, outcome):
    workers, long_text = team(box, 100), 'é"\n' * 2000
    armed = engine.armed(
        *ids(worker.turn(long_text) for worker in workers), until=["turn_end"], all=True
    )
    timed_out = engine.look(armed["cursor"])
    assert timed_out["pending"] == ids(workers)

    for worker in workers:
        worker.prompt()
        (worker.finish if outcome == "completed" else worker.fail)(long_text)
    result = engine.wait(armed["cursor"], full=True)
    assert [event["session_id"] for event in result["events"]] == ids(workers)
    assert {event["outcome"] for event in result["events"]} == {outcome}
    for each in (armed, timed_out, result):
        assert len(each["cursor"]) <= 200
        assert size_of(each) <= RESULT_BYTES


def test_a_hundred_and_one_targets_are_refused(engine):
    with pytest.raises(InvalidArgument, match="101 targets"):
        engine.arm(channels=[f"c{number}" for number in range(101)])


def test_a_result_has_fifty_events_and_its_cursor_the_rest(engine, claude, codex):
    cursor = engine.arm(claude.turn().id, codex.turn().id, until=["message"])
    for number in range(60):
        claude.say(f"claude {number}")
        codex.turn(f"codex {number}")
    assert len(engine.look(cursor)["events"]) == 50
    events, _ = engine.drain(cursor)
    for name in ("claude", "codex"):
        said = [event["excerpt"] for event in events if event["provider"] == name]
        assert said == [f"{name} {number}" for number in range(60)]


def test_a_result_stops_at_32_kib_but_one_whole_event_always_fits(engine, claude):
    cursor = engine.arm(claude.turn().id, until=["turn_end"])
    answers = [letter * size for letter, size in zip("abc", (20_000, 20_000, 50_000), strict=True)]
    for answer in answers:
        claude.turn(answer)
    for answer in answers:
        result = engine.look(cursor, full=True)
        assert excerpts(result) == [answer]
        cursor = result["cursor"]


def test_one_more_watched_session_costs_the_others_nothing(box, engine, monkeypatch):
    checks, check = [], SessionSubscription._notify_if_moved
    monkeypatch.setattr(
        SessionSubscription, "_notify_if_moved", lambda each: checks.append(check(each))
    )
    agents = [CodexActor(box).turn() for _ in range(40)]
    for agent in agents:
        assert engine.look(engine.arm(agent.id, until=["turn_end"]))["status"] == "waiting"
    until(lambda: len(checks) >= len(agents), "a check of each")
    assert len(checks) < 3 * len(agents)
