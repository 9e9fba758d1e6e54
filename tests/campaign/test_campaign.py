"""A short campaign with every fault but the long hang."""

import os
import re
import subprocess
import sys
from itertools import product
from pathlib import Path

import pytest
from harness import postgres
from msgspec.structs import replace

from campaign import history, hub
from campaign.checker import violations
from campaign.faults import FAULTS, hang_daemon
from campaign.message_checker import answer_to
from campaign.world import can_confine


def planted(records, kind, times, waiter="Follower"):
    """With a sure fact from early in what one waiter heard told that many times."""
    posts = (each for each in records if isinstance(each, history.Posted))
    sure = {each.fact for each in posts if each.fact.kind == kind and not each.due.is_state}
    heard = [
        (at, pair)
        for at, record in enumerate(records)
        if isinstance(record, history.Answered) and re.fullmatch(rf"{waiter}\d+", record.waiter)
        for pair in record.told
        if pair[0] in sure
    ]
    at, victim = heard[len(heard) // 3]
    told = [pair for pair in records[at].told for _ in range(times if pair == victim else 1)]
    changed = [*records[:at], replace(records[at], told=tuple(told)), *records[at + 1 :]]
    return victim[0], violations(changed)


@pytest.mark.timeout(600)
def test_the_guarantees_hold_under_faults_and_a_planted_loss_or_double_is_caught(tmp_path):
    if not can_confine():
        pytest.skip("needs user, mount and pid namespaces")
    env = {"PATH": os.environ["PATH"], "PYTHONPATH": str(Path(__file__).parents[1])}
    command = [sys.executable, "-m", "campaign", "faults", tmp_path, "--seed=1", "--pace=0.1"]
    done = subprocess.run(command, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr

    records = history.load(tmp_path / "history.jsonl")
    struck = {record.name for record in records if isinstance(record, history.Fault)}
    every = FAULTS + (hub.FAULTS if postgres.is_installed() else ())
    assert struck == {fault.__name__ for fault in every if fault is not hang_daemon}
    answers = (each for each in records if isinstance(each, history.Answered))
    assert {"done", "idle", "exit"} <= {fact.kind for each in answers for fact, _ in each.told}
    heard = [("Follower", "message"), ("Follower", "done")]
    if postgres.is_installed():
        heard += [("HubFollower", kind) for kind in ("message", "done", "signal")]
    for (waiter, kind), (rule, times) in product(heard, (("lost", 0), ("doubled", 2))):
        fact, found = planted(records, kind, times, waiter)
        assert [str(fact) in each.detail for each in found if each.rule == rule] == [True]
    prompt = next(each for each in records if isinstance(each, history.Prompted))
    without = [each for each in records if each is not prompt]
    assert [each.rule for each in violations(without)] == ["lost wake"]
    assert [each.rule for each in violations([*records, prompt])] == ["doubled wake"]
    assert_planted_messages_are_caught(records)


def assert_planted_messages_are_caught(records):
    ends = [each for each in records if isinstance(each, history.Settled)]
    answered = [each for each in ends if each.outcome == "completed"]
    assert len(answered) >= 5  # So that failing every message does not pass.
    takings = (each for each in records if isinstance(each, history.Took))
    took = next(each for each in takings if answer_to(each.text) == answered[0].said)
    without = [each for each in records if each is not took]
    assert [each.rule for each in violations(without)] == ["lost message"]
    assert [each.rule for each in violations([*records, took])] == ["doubled message"]
    mixed_up = replace(answered[0], said=answered[-1].said)
    assert [each.rule for each in violations([*records, mixed_up])] == ["wrong answer"]
