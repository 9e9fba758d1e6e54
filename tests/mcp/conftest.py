import pytest
from harness import Box, McpClient


@pytest.fixture
def box(warm_box):
    return warm_box


@pytest.fixture
def own_box(home):
    with Box(home) as box:
        yield box


@pytest.fixture
def mcp(box):
    return McpClient(box)
