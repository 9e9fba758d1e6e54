"""These tests are for the simulated Mac, so only `make test-mac` collects them."""

import sys

import pytest

collect_ignore_glob = [] if "simulated_mac.system" in sys.modules else ["test_*.py"]


@pytest.fixture
def calls(box):
    """Gives the simulation's notes of the calls that the product has made."""
    (notes := box.home / "mac-calls").touch()
    return lambda: notes.read_text().splitlines()
