import pytest


@pytest.fixture
def other(box):
    (directory := box.home / "other").mkdir()
    return directory
