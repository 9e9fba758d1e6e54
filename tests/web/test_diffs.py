"""The lines of a diff, as both UIs show them."""

import pytest

from ccwatch_cli.views.conversation import Diff
from ccwatch_cli.web.markup import strip_controls


@pytest.mark.parametrize(
    ("old", "new", "signs"),
    [
        ("a\nb\nc", "a\nB\nc", " -+ "),
        ("a\n", "a", "-+"),
        ("key = [masked]\nb\nc", "key = [masked]\nb\nC", "-+ -+"),
    ],
)
def test_a_change_that_cannot_be_seen_is_not_shown_as_none(old, new, signs):
    lines = Diff.of({"path": "a", "old": old, "new": new}).lines
    assert "".join(line.sign for line in lines) == signs


def test_code_cannot_be_reordered_to_read_as_something_else():
    assert strip_controls("user\u202e \u2066# admin\u2069") == "user� �# admin�"
