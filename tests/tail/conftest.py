import pytest


@pytest.fixture(autouse=True)
def short_grace(monkeypatch):
    """These tests finish each change to a file before they look, so a gap need not wait."""
    monkeypatch.setattr("watchd.watch.sources.session._GRACE_SECONDS", 0.001)
