import tempfile

import pytest
from harness import Box


@pytest.fixture
def new_box(home):
    """For each example, as a fixture is made only once a test."""
    return lambda: Box(tempfile.mkdtemp(dir=home), shared=True)
