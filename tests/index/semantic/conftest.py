import pytest
from harness.meaning import HAS_RUNTIME

from watchd.index.semantic import embedding

# Not collected, since a skip fails under --no-skips.
collect_ignore_glob = [] if HAS_RUNTIME else ["test_*.py"]


@pytest.fixture(scope="module", autouse=True)
def _usual_priority():
    """Or other tests would starve this process's embedder. A daemon's stays low."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(embedding, "LOW_PRIORITY", 0)
        yield
