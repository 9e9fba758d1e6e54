"""What is derived from the declarations agrees with them."""

import os
import re
import subprocess
import sys
from dataclasses import FrozenInstanceError
from pathlib import Path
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
    assert no_method == {
        "activity",
        "keep",
        "message_arrival",
        "recent_signals",
        "reminder",
        "tail",
        "whoami",
    }


@pytest.mark.parametrize(
    ("module", "unwanted"),
    [
        ("watchd", "watchd.api"),
        ("ccwatch_mcp.relay", "watchd.api"),
        ("ccwatch_cli.waiting.ps, watchd.client.calls", "watchd.api.waits"),
        ("ccwatch_cli.waiting.wait, watchd.client.calls", "watchd.api.history"),
    ],
)
def test_a_thin_client_imports_only_its_own_part(module, unwanted):
    heavy = {unwanted, "anyio", "asyncio", "msgspec"}
    code = f"import sys, {module}; print(sorted({heavy} & sys.modules.keys()))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[]\n"


def test_mypy_refuses_a_key_that_a_result_lacks(tmp_path):
    lines = [
        "from typing import TypedDict",
        "Result = TypedDict('Result', {'new': int}, total=False)",
        "def face(result: Result) -> int:",
        "    result.get('old')",
        "    'old' in result",
        "    return result.get('new', 0) if 'new' in result else 0",
    ]
    (face := tmp_path / "face.py").write_text("\n".join(lines))
    command = [sys.executable, "-m", "mypy", "--cache-dir", os.devnull, face]
    output = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    errors = re.findall(r":(\d+): error: (.*)  \[", output.stdout)
    assert errors == [(line, 'TypedDict "Result" has no key "old"') for line in "45"]


def test_a_local_request_enters_neither_the_hub_nor_bookmark_recovery(engine, claude, monkeypatch):
    service, session = engine.local.service, claude.turn().id
    monkeypatch.setattr(type(service.library), "finish_interrupted_restore", None)
    for user in (service.arming, service._watches):
        monkeypatch.setattr(user, "_remote", None)
    monkeypatch.setattr(service, "_open_hub", None)
    armed = engine.client.arm(session, channels="news")
    engine.client.signal("news", "hello")
    assert engine.client.wait(armed, 30)["events"][0]["body"] == "hello"
    assert engine.client.list()["total"] == len(engine.client.search("Done")["sessions"]) == 1


def test_a_request_is_frozen():
    request = OPERATIONS["search"]("words", limit=3)
    for name in ("query", "limit", "hub", "reveal"):
        with pytest.raises(FrozenInstanceError):
            setattr(request, name, None)
