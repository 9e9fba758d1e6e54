"""The paths in the editing calls of Copilot, OpenCode, pi and Gemini."""

import pytest

from watchd.model import ToolCall
from watchd.providers.kit.edits import expect_edit, settle_edit
from watchd.providers.turns import Turns

PATCH = """*** Begin Patch
*** Add File: new.py
+*** Add File: only-text.py
*** Update File: old.py
*** Move to: moved.py
*** Delete File: /srv/gone.py
*** End Patch"""
PATCHED = ("new.py", "old.py", "moved.py", "/srv/gone.py")


def turn_with_edit(given):
    turn = Turns().start("turn", "prompt", 1.0, marked=True)
    expect_edit(turn, ToolCall("call", 2.0, "edit", given))
    return turn


@pytest.mark.parametrize(
    ("given", "paths"),
    [
        ({"path": "a.py", "content": PATCH}, ("a.py",)),
        ({"filePath": "a.py"}, ("a.py",)),
        ({"file_path": "a.py"}, ("a.py",)),
        ({"patchText": PATCH}, PATCHED),
        (PATCH, PATCHED),
        ({"path": 7}, ()),
        (None, ()),
    ],
)
def test_a_call_that_succeeds_has_changed_its_paths(given, paths):
    settle_edit(turn := turn_with_edit(given), "call", succeeded=True)
    assert (turn.effects.edited, turn.effects.unconfirmed) == (paths, ())


def test_an_edit_is_unconfirmed_until_its_result_and_a_failure_changes_nothing():
    turn = turn_with_edit({"path": "a.py"})
    assert (turn.effects.edited, turn.effects.unconfirmed) == ((), (("a.py", 2.0),))
    settle_edit(turn, "call", succeeded=False)
    assert (turn.effects.edited, turn.effects.unconfirmed) == ((), ())
