"""`done` while the agent goes on between two of ccwatch's own steps."""

import time

import pytest
from harness import works
from watch.scenes import begin, blocked_wait, finish, only, quiet_state

from watchd.watch import arming
from watchd.watch.shared_reader import SessionObserver, SharedReader


def before_next_call(monkeypatch, owner, name, act):
    original = getattr(owner, name)

    def delayed(*arguments, **options):
        monkeypatch.setattr(owner, name, original)
        act(*arguments)
        return original(*arguments, **options)

    monkeypatch.setattr(owner, name, delayed)


def end_turn(claude, answer, *kinds_left):
    works.end_turn(claude, answer, kinds_left)
    claude.announce("shell" if kinds_left else "idle")


def take_notice(claude, job):
    claude.skew += 1
    claude.announce("busy")
    works.notify(claude, "command", job)


@pytest.mark.parametrize("since", ["now", "prompt"])
def test_work_that_begins_during_arming_is_not_taken_for_the_open_one(
    engine, claude, monkeypatch, since
):
    def go_on(*_):
        end_turn(claude, "One is left.", "command")
        take_notice(claude, "2")
        end_turn(claude, "Both are over.")
        claude.skew += 1
        finish(begin(claude), "Other work.")

    begin(claude)
    for job in "12":
        works.start_job(claude, "command", job)
    end_turn(claude, "Two are left.", "command")
    take_notice(claude, "1")
    step = "work_at_arming" if since == "now" else "latest_work"
    before_next_call(monkeypatch, arming, step, go_on)
    events, _ = engine.drain(engine.arm(claude.id, until=["done"], since=since))
    assert [each["excerpt"] for each in events] == ["Both are over.", "Other work."]


def test_a_list_from_before_a_resume_does_not_end_the_new_process_s_turn(
    engine, agent, monkeypatch
):
    def resume(reader, *_):
        provider, session_id = reader.observer.session
        assert not provider.liveness.presence(session_id, reader.observer.looked_at).is_live
        agent.skew = 1
        begin(agent)

    cursor = engine.arm(finish(begin(agent)).id, until=["done"])
    agent.kill()
    before_next_call(monkeypatch, SharedReader, "_read_on", resume)
    assert quiet_state(engine.look(cursor)) == "running"
    finish(agent, "Resumed.")
    assert only(engine.wait(cursor), "outcome", "excerpt") == ("completed", "Resumed.")


def test_an_agent_that_is_idle_by_the_end_of_arming_splits_no_work(engine, claude, monkeypatch):
    def go_on(*_):
        take_notice(claude, "1")
        end_turn(claude, "One is left.", "command")
        take_notice(claude, "2")
        end_turn(claude, "Both are over.")

    begin(claude)
    for job in "12":
        works.start_job(claude, "command", job)
    end_turn(claude, "Two are left.", "command")
    before_next_call(monkeypatch, SessionObserver, "observe", go_on)
    cursor = engine.arm(claude.id, until=["done"])
    claude.skew += 1
    finish(begin(claude), "Other work.")
    assert only(engine.wait(cursor), "excerpt") == "Other work."


def test_a_second_holder_s_death_counts_only_once_all_that_it_wrote_is_read(
    engine, agent, monkeypatch
):
    cursor = engine.arm(finish(begin(agent)).id, until=["done"])
    agent.kill()
    agent.skew = 1
    begin(agent)
    before_next_call(
        monkeypatch, SessionObserver, "observe", lambda *_: finish(agent, "Resumed.").kill()
    )
    assert only(engine.wait(cursor), "outcome", "excerpt") == ("completed", "Resumed.")


def test_a_look_that_starts_late_does_not_pass_for_one_after_the_last_cue(
    engine, claude, monkeypatch
):
    """It may use a listing of processes that another request made before that cue."""
    waiting = blocked_wait(engine, engine.arm(begin(claude).id, until=["done"]))

    def late(reader, *_):
        reader.observer.session.provider.liveness.presence(claude.id, time.monotonic())
        finish(claude)
        time.sleep(0.3)  # For the cues to come first. The wait must end whether or not they do.

    before_next_call(monkeypatch, SharedReader, "advance", late)
    claude.say("Nearly there.")
    assert only(waiting.result(), "kind") == "done"
