"""What WezTerm and kitty print of their panes."""

import json

import pytest
from fuzz.effort import fuzz
from fuzz.test_side_files import any_damage
from fuzz.values import mutated
from hypothesis import given
from hypothesis import strategies as st

from watchd.workers import panes

TTY, PID = "/dev/pts/4", 44
TERMINALS = {
    "wezterm": (
        lambda listing: panes.wezterm_pane(listing, TTY),
        {"pane_id": 7, "tty_name": "/dev/pts/3"},
        {"pane_id": 8, "tty_name": TTY},
    ),
    "kitty": (
        lambda listing: panes.kitty_pane(listing, [PID]),
        {"tabs": [{"windows": [{"id": 7, "pid": 33}]}]},
        {"tabs": [{"windows": [{"id": 8, "pid": PID}]}]},
    ),
}


@pytest.mark.parametrize("terminal", TERMINALS)
@fuzz(60)
@given(data=st.data())
def test_an_odd_pane_hides_no_other(terminal, data):
    find, other, wanted = TERMINALS[terminal]
    assert find(json.dumps([data.draw(mutated(other)), wanted])) == "8"


@pytest.mark.parametrize("terminal", TERMINALS)
@fuzz(60)
@given(data=st.data())
def test_any_listing_gives_a_panes_number_or_none(terminal, data):
    """kitty would take other text for a search, and focus whatever that finds."""
    find, *listed = TERMINALS[terminal]
    found = find(data.draw(any_damage(listed)).decode(errors="replace"))
    assert found is None or found.isdecimal()
