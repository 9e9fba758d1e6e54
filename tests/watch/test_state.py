"""The moments at which outside evidence is ahead of a transcript, with the clock as a value."""

import pytest

from watchd.model import Message, Outcome
from watchd.providers.presence import Activity, Presence
from watchd.providers.turns import Turns
from watchd.watch.state import HOLD_SECONDS, SessionState

NOW = 1_800_000_000.0


def turns_of(*, ended):
    turns = Turns()
    turns.start("turn", "prompt", NOW - 20, marked=True)
    turns.say(Message("answer", NOW - 10, "Done."), final=True)
    if ended:
        turns.end(Outcome.COMPLETED, NOW - 10)
    return turns


def state_of(turns, activity, *, for_seconds, written_ago=10.0):
    presence = Presence(activity, since=NOW - for_seconds)
    return SessionState(turns, presence, NOW, NOW - written_ago, steady_for=for_seconds)


@pytest.mark.parametrize("activity", [Activity.IDLE, Activity.GONE])
def test_an_end_is_inferred_only_from_evidence_that_has_held(activity):
    fresh = state_of(turns_of(ended=False), activity, for_seconds=0.1)
    assert fresh.inferred_end.due_in == fresh.idle_in == pytest.approx(HOLD_SECONDS - 0.1)
    held = state_of(turns_of(ended=False), activity, for_seconds=HOLD_SECONDS)
    assert held.inferred_end.due_in == held.idle_in == 0


def test_idle_is_immediate_when_the_transcript_has_just_said_so_too():
    both = state_of(turns_of(ended=True), Activity.IDLE, for_seconds=0, written_ago=0.05)
    assert both.idle_in <= 0


def test_idle_waits_for_a_quick_turn_that_has_yet_to_reach_the_disk():
    assert state_of(turns_of(ended=True), Activity.IDLE, for_seconds=0.1).idle_in > 0
    assert state_of(turns_of(ended=True), Activity.IDLE, for_seconds=1).idle_in <= 0


def test_idle_leaves_time_for_a_queued_turn_to_start():
    just_ended = state_of(turns_of(ended=True), Activity.HELD, for_seconds=0, written_ago=0)
    assert just_ended.idle_in > 0


def test_an_agent_that_has_just_set_to_work_is_given_time_to_write():
    resumed = state_of(turns_of(ended=False), Activity.BUSY, for_seconds=0.1)
    assert resumed.stalled_in(5, subagents_wrote_at=0) > 0
    stuck = state_of(turns_of(ended=False), Activity.BUSY, for_seconds=1)
    assert stuck.stalled_in(5, subagents_wrote_at=0) <= 0
