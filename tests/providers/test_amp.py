"""Amp's documents, and fetching them through a stand-in for `amp`."""

import json
import shutil
import subprocess
import sys
import time
from unittest.mock import patch

import pytest
from harness.conditions import NO_DAEMON
from harness.mcp import McpClient
from providers.reading import EVERYTHING, events_after, history, told
from providers.samples import Sample, age

from watchd.errors import UnsupportedCondition
from watchd.providers.amp import command, fetch
from watchd.providers.amp.provider import Amp
from watchd.providers.fetching import fetch_all
from watchd.providers.parts.resuming import Unresumable
from watchd.settings.paths import Home

ID = "T-00000000-0000-4000-8000-000000000001"
STAND_IN = """#!/bin/sh
cd "$(dirname "$0")"
echo "$*" >> calls
[ -p /dev/stdout ] || [ "$NO_COLOR" != 1 ] && exit 9
[ -e fault ] && . ./fault
case $2 in list) cat "page-$8";; export) cat "$3";; esac
"""


def prompt(text="Go"):
    return {"role": "user", "content": [{"type": "text", "text": text}]}


def reply(text="Done", *blocks, **state):
    state = state or {"type": "complete", "stopReason": "tool_use" if blocks else "end_turn"}
    return {
        "role": "assistant",
        "content": [{"type": "text", "text": text}, *blocks],
        "state": state,
    }


def call_and_result(**run):
    call = {"type": "tool_use", "id": "TU-1", "name": "Grep", "input": {"pattern": "narwhal"}}
    result = {"type": "tool_result", "toolUseID": "TU-1", "run": run}
    return reply("Looking", call), {"role": "user", "content": [result]}


def document(*messages, id=ID, **fields):
    return json.dumps({"id": id, "messages": messages, **fields})


@pytest.fixture
def local(box):
    path = box.home / f".local/share/amp/threads/{ID}.json"
    path.parent.mkdir(parents=True)
    return path


class Server:
    def __init__(self, box):
        self.folder, self._listed = box.home / "bin", {}
        self.folder.mkdir()
        (self.folder / "amp").write_text(STAND_IN)
        (self.folder / "amp").chmod(0o755)
        box.env["PATH"] = f"{self.folder}:{box.env['PATH']}"
        box.state.mkdir(exist_ok=True)
        (box.state / "config.toml").write_text("amp_enabled = true\n")

    def put(self, *messages, id=ID, page=fetch.PAGE, **fields):
        (self.folder / id).write_text(document(*messages, id=id, **fields))
        self._listed[id] = {"id": id, "updated": "2026-09-01", "messageCount": len(messages)}
        listed = list(self._listed.values())
        for offset in range(0, len(listed) + 1, page):
            (self.folder / f"page-{offset}").write_text(json.dumps(listed[offset : offset + page]))

    def calls(self):
        """Since the last time."""
        log = self.folder / "calls"
        lines = log.read_text().splitlines() if log.exists() else []
        log.unlink(missing_ok=True)
        return lines


@pytest.fixture
def server(box, monkeypatch):
    server = Server(box)
    monkeypatch.setenv("PATH", box.env["PATH"])
    return server


def fetched(box):
    return fetch_all(Home(box.state))["amp"]


def test_details_tools_and_memory_are_searched(box, engine, local):
    (project := box.home / "my app").mkdir()
    (project / "AGENTS.md").write_text("Prefer tabs")
    tree = {"uri": project.as_uri(), "repository": {"ref": "refs/heads/main"}}
    work = call_and_result(status="done", result=[{"file": "pelican.py"}])
    env = {"initial": {"trees": [tree]}}
    local.write_text(document(prompt("\ud83d"), *work, reply(), title="Bird census", env=env))

    for query in ("narwhal", "pelican", "census"):
        assert engine.call("search", query=query)["sessions"][0]["session_id"] == ID
    assert engine.call("search", query="tabs")["sessions"][0]["path"] == f"{project}/AGENTS.md"
    shown = engine.call("show", session=ID)
    assert (shown["session"]["cwd"], shown["messages"][0]["text"]) == (str(project), "\ufffd")


@pytest.mark.parametrize(
    ("messages", "expected"),
    [
        (call_and_result(status="cancelled"), ["Looking", "[interrupted]"]),
        (call_and_result(status="in-progress"), ["Looking"]),
        (
            (*call_and_result(status="rejected-by-user"), reply()),
            ["Looking", "Done", "[completed]"],
        ),
        ([reply("", type="error", error={"message": "Overloaded"})], ["[failed]"]),
        ([reply("Hal", type="streaming"), {"role": "info", "content": []}], []),
    ],
)
def test_how_a_turn_ends(box, engine, local, messages, expected):
    local.write_text(document(prompt(), *messages, meta={"lastKnownAgentState": {"state": "idle"}}))
    age(box)

    assert told(history(engine, ID)) == expected


def test_half_a_document_is_no_gap_even_for_a_new_process(engine, local):
    local.write_text(document(prompt(), reply()))
    cursor, grown = (
        engine.arm(ID, until=EVERYTHING),
        document(prompt(), reply(), prompt(), reply("2")),
    )
    local.write_text(grown[:50])
    engine.restart()
    assert events_after(engine, cursor) == []

    local.write_text(grown)

    assert told(events_after(engine, cursor)) == ["2", "[completed]"]


def test_a_blocked_wait_wakes_for_a_thread_whose_folder_is_new(box):
    env, cwd = {"XDG_DATA_HOME": str(box.home / "data")}, {"trees": [{"uri": box.cwd.as_uri()}]}
    waiters = [
        box.start("wait", "on", each, "--expect", "--until=turn_end", env=env)
        for each in (ID, "cwd:.")
    ]
    box.await_waits(2)

    (folder := box.home / "data/amp/threads").mkdir(parents=True)
    now = {"meta": {"sentAt": time.time() * 1000}}
    (folder / f"{ID}.json").write_text(document(prompt() | now, reply(), env={"initial": cwd}))

    assert [each.result()["events"][0]["excerpt"] for each in waiters] == ["Done", "Done"]


def test_a_damaged_document_is_counted_and_stops_nothing_else(box, engine, local):
    Sample("amp/constructed-legacy-file").lay_out(box)
    local.write_text(document(prompt())[:-5])
    age(box)

    report = box.run("doctor", "--json", env={"XDG_DATA_HOME": str(box.home / "unused")}).stdout

    assert f"{local} cannot be read" in report
    assert "XDG_DATA_HOME" not in report
    assert len(engine.call("search", query="README")["sessions"]) == 1


def test_a_stray_document_its_commands_and_its_limits(box, engine):
    (path := box.cwd / "export.json").write_text(document(prompt(), reply()))
    (other := box.cwd / "other.json").write_text(document(prompt(), id="1234"))

    assert told(history(engine, str(path))) == ["Done", "[completed]"]
    assert Amp.standalone_id_of(str(other)) is None
    assert Amp("").resuming.command(ID) == ("amp", "threads", "continue", ID)
    with pytest.raises(Unresumable):
        Amp("").resuming.command(ID, fork=True)
    with pytest.raises(UnsupportedCondition):
        engine.arm(str(path), until=["blocked"])


def test_nothing_is_run_or_imported_while_it_is_off(box, server):
    (box.state / "config.toml").unlink()
    traced = sys.executable, "-v", "-P", "-m", "ccwatch_cli", "sync"

    done = subprocess.run(traced, env=box.env | NO_DAEMON, capture_output=True, text=True)

    assert (done.returncode, server.calls()) == (0, [])
    assert "watchd.providers.fetching" in done.stderr
    assert "watchd.providers.amp" not in done.stderr


def test_only_the_shells_sync_runs_amp(box, server):
    server.put(prompt(), reply("A pelican"))
    client = McpClient(box)
    for tool in ("sync_index", "list_sources", "list_recent_sessions"):
        assert "error" not in client.call(tool)
    assert client.call("search_sessions", query="pelican")["sessions"] == []
    assert server.calls() == []

    done = box.json("sync", "--json")

    assert (done["fetched"], done["sessions"], len(server.calls())) == ({"amp": 1}, 1, 2)
    assert client.call("search_sessions", query="pelican")["sessions"][0]["session_id"] == ID
    warnings = client.call("wait_for_session", session_id=ID, until="turn_end")["warnings"]
    assert any("`ccwatch sync`" in warning for warning in warnings)
    assert server.calls() == []
    (server.folder / "fault").write_text("echo 'Not logged in' >&2; exit 1")
    done = box.json("sync", "--json")
    assert ("Run `amp login`" in done["warnings"][0], done["sessions"]) == (True, 1)


@patch.object(fetch, "PAGE", 2)
def test_every_page_is_listed_and_only_what_changed_is_exported(box, server):
    for number in range(4):
        server.put(prompt(), id=f"T-{number}", page=2)
    assert fetched(box) == (4, [])
    listing = "threads list --json --include-archived --limit 2 --offset"
    assert server.calls()[:3] == [f"{listing} {offset}" for offset in (0, 2, 4)]

    server.put(prompt(), reply(), id="T-3", page=2)
    shutil.copyfile(server.folder / "page-2", server.folder / "page-4")

    assert fetched(box) == (1, [])
    assert server.calls()[3:] == ["threads export T-3"]


def test_a_reply_that_was_streaming_is_fetched_again(box, server):
    working = {"lastKnownAgentState": {"state": "streaming"}}
    server.put(prompt(), reply("Hal", type="streaming"), meta=working)
    fetched(box)
    server.put(prompt(), reply())

    assert [fetched(box).copied, fetched(box).copied] == [1, 0]


@pytest.mark.parametrize(
    ("fault", "advice"),
    [
        (None, "Install Amp"),
        ("echo Broken >&2; exit 2", "failed (Broken). Run it yourself"),
        ("echo Hello; exit", "did not print a list"),
        ("sleep 600", "Check the network"),
        ('[ $2 = export ] && { head -c 30 "$3"; exit; }', "did not print that whole thread"),
    ],
)
def test_a_fault_is_a_warning_and_spares_the_copy(box, server, monkeypatch, fault, advice):
    server.put(prompt())
    fetched(box)
    server.put(prompt(), reply())
    if fault is None:
        monkeypatch.setenv("PATH", str(box.cwd))
    else:
        (server.folder / "fault").write_text(fault)
    if fault == "sleep 600":
        monkeypatch.setattr(command, "TIMEOUT_SECONDS", 0.1)

    [warning] = fetched(box).warnings

    assert advice in warning
    copies = (box.state / "fetched/amp/threads").iterdir()
    assert [each.read_text() for each in copies] == [document(prompt())]


def test_a_fetched_copy_takes_over_from_an_old_file_and_prune_names_it(box, engine, server, local):
    local.write_text(document(prompt(), reply()) + " " * 5000)
    cursor = engine.arm(ID, until=EVERYTHING)
    engine.call("sync")
    server.put(prompt() | {"messageId": 0}, reply(), prompt(), reply("A pelican"))

    fetched(box)

    assert told(events_after(engine, cursor)) == ["A pelican", "[completed]"]
    assert len(engine.call("search", query="pelican")["sessions"]) == 1
    [warning] = engine.call("prune", matching="pelican", remove=True)["warnings"]
    assert f"{box.state}/fetched/amp/threads/{ID}.json" in warning
