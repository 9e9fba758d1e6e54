"""What is derived from the declarations agrees with them."""

import subprocess
import sys
from typing import get_args, get_type_hints

import pytest

import watchd
from watchd.api.operations import OPERATIONS
from watchd.api.request import LocalOrHub
from watchd.service.hub.members import HubMembers
from watchd.service.hub.reading import HubReading
from watchd.service.hub.watches import HubWatches
from watchd.service.service import handlers_in

HUB_HANDLERS = handlers_in(HubMembers, HubReading, HubWatches)


def result_of(request):
    return get_args(request.__orig_bases__[0])[0]


def test_each_handler_takes_its_request_and_returns_its_result(engine):
    local = engine.local.service.handlers
    assert local.keys() | HUB_HANDLERS.keys() == OPERATIONS.keys()
    for name, handler in (*local.items(), *HUB_HANDLERS.items()):
        hints, request = get_type_hints(handler), OPERATIONS[name]
        assert (hints["request"], hints["return"]) == (request, result_of(request))


def test_the_hub_answers_each_request_that_has_the_field():
    shared = {name for name, request in OPERATIONS.items() if issubclass(request, LocalOrHub)}
    assert HUB_HANDLERS.keys() - {"hub_join", "hub_status", "hub_sync"} == shared


def test_the_client_has_a_method_for_each_command():
    no_method = OPERATIONS.keys() - set(dir(watchd.Client))
    assert no_method == {"activity", "keep", "reminder", "tail", "whoami"}


@pytest.mark.parametrize(
    ("module", "unwanted"),
    [
        ("watchd", "watchd.api"),
        ("ccwatch_mcp.relay", "watchd.api"),
        ("ccwatch_cli.waiting.wait, watchd.client.calls", "watchd.api.history"),
    ],
)
def test_a_thin_client_imports_only_its_own_part(module, unwanted):
    heavy = {unwanted, "anyio", "asyncio", "msgspec"}
    code = f"import sys, {module}; print(sorted({heavy} & sys.modules.keys()))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[]\n"
