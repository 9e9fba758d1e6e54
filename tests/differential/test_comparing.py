"""Each thing that is compared can make a run differ."""

from dataclasses import replace

import pytest

from .accounts import Account
from .comparing import differences
from .waiting import Report

ACCOUNT = Account(["completed"], "Yes.", busy_until=10, files_changed=["/a"], denied=["Bash"])
DONE = {
    "kind": "done",
    "event_id": "1",
    "received": 11,
    "outcome": "completed",
    "excerpt": "Yes.",
    "files_changed": ["/a"],
    "denied": [{"tool": "Bash"}],
}
REPORT = Report([DONE], [DONE], [DONE])


def kinds(report):
    return [each.partition(":")[0] for each in differences(ACCOUNT, report)]


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ({}, []),
        ({"received": 9}, ["early"]),
        ({"outcome": "interrupted"}, ["outcome"]),
        ({"excerpt": "No."}, ["answer"]),
        ({"excerpt": None}, ["answer"]),
        ({"failure": {"kind": "limit"}}, ["limit"]),
        ({"denied": []}, ["denied"]),
        ({"denied": [{"tool": "Bash"}] * 2}, ["denied"]),
        ({"files_changed": ["/a", "/b"]}, ["files"]),
        ({"kind": "turn_end"}, ["missing"]),
    ],
)
def test_a_wrong_event(change, expected):
    assert kinds(Report(*[[DONE | change]] * 3)) == expected


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ({"events": []}, "missing"),
        ({"events": [{"kind": "blocked"}, DONE]}, "blocked"),
        ({"events": [{"kind": "background"}, DONE]}, "background"),
        ({"again": []}, "replay"),
        ({"history": [DONE, DONE]}, "replay"),
        ({"history": [DONE | {"event_id": "2"}]}, "replay"),
        ({"errors": ["not_found"]}, "error"),
    ],
)
def test_a_wrong_report(change, expected):
    assert kinds(replace(REPORT, **change)) == [expected]


def test_answers_are_the_same_but_for_masking():
    account = replace(ACCOUNT, answer="DB_PASSWORD=swordfish")
    event = DONE | {"excerpt": "DB_PASSWORD=[masked]"}

    assert differences(account, Report(*[[event | {"masked": True}]] * 3)) == []
    assert differences(account, Report(*[[event]] * 3)) != []


def test_a_deleted_transcript_must_give_that_gap():
    account = replace(ACCOUNT, is_deleted=True)
    assert differences(account, Report(errors=['wait: {"gap_reason":"deleted"}'])) == []
    assert differences(account, Report())
    assert differences(account, REPORT)
