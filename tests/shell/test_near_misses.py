"""What a newcomer types by mistake, and the way on that each gets."""

import json

import pytest
from harness.conditions import NO_DAEMON


@pytest.mark.parametrize(
    ("typed", "hint"),
    [
        ("wait 6ec03aaf", "`ccwatch wait on SESSION`"),
        ("wait docs", "neither a watch's name nor a cursor"),
        ("wait on 6ec0", "too short"),
        ("wait on 465", "pid:465"),
        ("wait on review", "--channel"),
        ("wait on --until idle, blocked", "--until idle,blocked"),
        ("wait on pid:999999999", "`ccwatch list`"),
        ("wait on pid:999999999 --expect", "`ccwatch list`"),
        ("recover port", "--session"),
        ("serach x", "Did you mean 'search'?"),
        ("search ECONN", "--mode substring"),
        ("search ECONNREFUSED --project nope", "without --project"),
    ],
)
def test_a_near_miss_names_what_was_meant(box, claude, typed, hint):
    claude.turn("ECONNREFUSED")
    done = box.run(*typed.split(), env=NO_DAEMON, cwd=box.home)
    assert hint in done.stdout + done.stderr


def test_on_a_terminal_an_error_is_plain_unless_json_is_expected(box):
    code, shown = box.on_a_terminal("show", "\x1b[2Jnobody", env=NO_DAEMON)
    assert (code, shown.startswith("Error: There is no session"), "\x1b" in shown) == (
        1,
        True,
        False,
    )
    for words in (["show", "nobody", "--json"], ["wait", "on", "nobody", "--json"]):
        code, shown = box.on_a_terminal(*words, env=NO_DAEMON)
        assert (code, json.loads(shown)["error"]) == (1, "not_found")
