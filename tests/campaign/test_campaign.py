"""A short campaign with every fault but the long hang."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from msgspec.structs import replace

from campaign import history
from campaign.checker import violations
from campaign.faults import FAULTS, hang_daemon
from campaign.world import can_confine


def planted(records, change):
    """With the results of one waiter changed, in the middle of what it was told."""
    at = next(
        at
        for at, record in enumerate(records)
        if isinstance(record, history.Answered)
        and record.waiter.startswith("Follower")
        and any(fact.text.endswith("says 2") for fact, _ in record.told)
    )
    victim = next(pair for pair in records[at].told if pair[0].text.endswith("says 2"))
    told = [new for old in records[at].told for new in (change(old) if old is victim else [old])]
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
    assert struck == {fault.__name__ for fault in FAULTS if fault is not hang_daemon}
    for rule, change in (("lost", lambda pair: []), ("doubled", lambda pair: [pair, pair])):
        fact, found = planted(records, change)
        assert [str(fact) in each.detail for each in found if each.rule == rule] == [True]
