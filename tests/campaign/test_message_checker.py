"""The checker passes sound messages, and catches each fault that is planted."""

import pytest

from campaign.checker import violations
from campaign.history import Asked, Settled, Took
from campaign.message_checker import answer_to

FIRST = [
    Asked(1, 2, "A", "a"),
    Took(5, 6, "A", True),
    Settled(2, 7, "a", "completed", answer_to("A")),
]
ASKED, TOOK, ANSWER = Asked(3, 4, "B", "b"), Took(7, 8, "B", True), answer_to("B")


def end(outcome="completed", said=ANSWER):
    return Settled(4, 9, "b", outcome, said)


@pytest.mark.parametrize(
    ("second", "rules"),
    [
        ([ASKED, TOOK, end()], []),
        ([ASKED, end("failed", "It was cleared.")], []),
        ([ASKED, Took(7, 8, "B", False), end("interrupted", "process_exit")], []),
        ([Asked(3, 4, "B", None)], []),
        ([Asked(3, 4, "B", None), TOOK], []),
        ([Asked(1, 4, "B", "b"), Took(4, 5, "B", True), end()], []),
        ([ASKED], ["lost message"]),
        ([ASKED, TOOK], ["lost message"]),
        ([ASKED, end()], ["lost message"]),
        ([ASKED, TOOK, Took(8, 9, "B", True), end()], ["doubled message"]),
        ([ASKED, Asked(4, 5, "B", "c"), TOOK, end()], ["doubled message"]),
        ([ASKED, Took(4, 5, "B", True), end()], ["message out of order"]),
        ([ASKED, TOOK, end(said=answer_to("A"))], ["wrong answer"]),
        ([ASKED, Took(7, 8, "B", False), end()], ["wrong answer"]),
        ([ASKED, TOOK, end("failed", "It was not taken.")], ["false failure"]),
        ([ASKED, end("failed", None)], ["failure with no reason"]),
    ],
)
def test_each_planted_fault_is_named(second, rules):
    assert [each.rule for each in violations([*FIRST, *second])] == rules
