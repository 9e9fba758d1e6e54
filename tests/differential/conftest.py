import pytest
from live.conftest import world  # noqa: F401  (It skips a test where the rig cannot run.)
from rig import RigError
from rig.binaries import PINNED, locate


@pytest.fixture
def agents(world):  # noqa: F811
    try:
        return [locate(name) for name in PINNED]
    except RigError as error:
        pytest.skip(str(error))
