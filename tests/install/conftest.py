import pytest
from harness.desk import Desk


@pytest.fixture
def desk(home, monkeypatch, capsys):
    return Desk(home, monkeypatch, capsys)
