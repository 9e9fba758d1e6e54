import os

import pytest
from harness.fleet import Fleet
from harness.postgres import Postgres


@pytest.fixture(scope="session")
def postgres():
    with Postgres() as server:
        yield server


@pytest.fixture
def own_postgres():
    """For a test that stops it or changes its settings."""
    with Postgres() as server:
        yield server


@pytest.fixture
def fleet(postgres):
    with Fleet(postgres) as fleet:
        yield fleet


@pytest.fixture(scope="module")
def lasting(postgres):
    """Three machines that serve test after test. Never end or upset them."""
    with Fleet(postgres) as fleet:
        fleet.machines = [fleet.joined(name) for name in ("laptop", "build", "cloud")]
        yield fleet


@pytest.fixture
def laptop(lasting):
    return lasting.machines[0]


@pytest.fixture
def build(lasting):
    return lasting.machines[1]


@pytest.fixture
def cloud(lasting):
    return lasting.machines[2]


@pytest.fixture
def shared():
    return f"hub:{os.urandom(4).hex()}"
