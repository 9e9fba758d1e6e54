"""The checker passes a sound wake, and catches each fault that is planted."""

import pytest

from campaign.checker import violations
from campaign.history import FellDue, Prompted

DUE, PROMPT = FellDue(1, 2, "one", "c"), Prompted(3, 3, "one", "c")


@pytest.mark.parametrize(
    ("prompts", "rules"),
    [
        ([PROMPT], []),
        ([], ["lost wake"]),
        ([PROMPT, Prompted(30, 30, "one", "c")], ["doubled wake"]),
        ([Prompted(3, 3, "two", "c")], ["wake in another terminal"]),
        ([Prompted(0, 0, "one", "c")], ["early wake"]),
    ],
)
def test_each_planted_fault_is_named(prompts, rules):
    assert [each.rule for each in violations([DUE, *prompts])] == rules
