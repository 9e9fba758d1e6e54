"""The lines of a diff, as both UIs show them."""

import re

import pytest

from ccwatch_cli.views.diffs import Diff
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


def test_one_change_among_thousands_of_lines_is_found():
    old = "".join(f"line {number}\n" for number in range(5000))
    diff = Diff.of({"path": "a", "old": old, "new": old.replace("line 2500", "new")}).cut_to(999)
    assert "".join(line.sign for line in diff.lines) == "@   -+   @"
    assert diff.lines[0].text == "… 2,497 unchanged lines"


@pytest.mark.parametrize("end_of_line", ["\n", " "])
def test_a_diff_that_is_cut_says_so_and_has_what_is_sought(end_of_line):
    new = end_of_line.join(f"word{number}" for number in range(5000))
    diff = Diff.of({"path": "a", "old": "", "new": new}).cut_to(999, re.compile("word4000"))
    shown = "\n".join(line.text for line in diff.lines)
    assert "word4000" in shown and "…" in shown and "unchanged" not in shown and len(shown) < 1100
    assert (diff.added, diff.is_cut) == (len(new.splitlines()), True)


def test_code_cannot_be_reordered_to_read_as_something_else():
    assert strip_controls("user\u202e \u2066# admin\u2069") == "user� �# admin�"
