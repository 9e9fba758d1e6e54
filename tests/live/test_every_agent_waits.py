"""The results of the long waits, which `long_waits.py` runs beside the other tests."""

import pytest
from live.installed import signed_in
from live.long_waits import result_of, timeout_of
from live.steps import ANSWER
from rig.support import SUPPORT

PATIENCE = 1200


@pytest.mark.timeout(PATIENCE + 60)
@pytest.mark.parametrize("name", SUPPORT)
def test_a_wait_over_mcp_outlasts_the_agents_default_timeout(world, name):
    signed_in(name, world)  # It skips the test where the agent is missing.

    result = result_of(name, PATIENCE)

    assert "error" not in result, result["error"]
    assert ANSWER in result["shown"]
    assert result["seconds"] > timeout_of(name)
