"""The small files that tell of processes: presence, Claude Code's registry, workers, services."""

import json
import math
import os
import time
from pathlib import Path

import msgspec
import pytest
from fuzz.effort import fuzz
from fuzz.values import JSON, damaged, mutated, spliced
from hypothesis import given
from hypothesis import strategies as st

from watchd.discovery.registry import ProviderRegistry, Root
from watchd.providers.claude.live.registry import Registry
from watchd.providers.claude.live.teams import Teams
from watchd.providers.codex.live import hook
from watchd.providers.kit.presence_records.record import folder_of
from watchd.settings.paths import Home
from watchd.store.workers import Worker, WorkerStore
from watchd.system import kernel
from watchd.system.service_managers import Launchd, Systemd
from watchd.util.times import format_time

PID, NOW = os.getpid(), time.time()
DEEP = b'{"extra":{"a":' + b"[" * 100_000
ODD_PARTS = [None, 0, -1, 2**63, 1e308, math.nan, math.inf, "", "\0", b"", b"\0", b"\xff", [], {}]


def spoilt(sound):
    """The bytes of a JSON file. A process that it names is this one, or cannot exist."""
    values = mutated(sound, JSON.filter(lambda value: value != 1))
    return values.map(lambda value: json.dumps(value).encode()) | st.sampled_from([DEEP, b"\xff"])


def write(path, data):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.unlink(missing_ok=True)
    path.write_bytes(data)


def presence_record(root):
    times = {"at": NOW, "since": NOW, "held_since": NOW, "start_ticks": kernel.start_ticks(PID)}
    place = {"path": f"{root}/s.jsonl", "cwd": root, "pid_namespace": kernel.pid_namespace()}
    prompt = {"state": "blocked", "reason": "permission", "asks": "rm", "socket": "s.sock"}
    rest = {"mode": "manual", "successor": "t", "extra": {"tools": ["bash"]}}
    return {"session": "s", "pid": PID} | times | place | prompt | rest


def check_presence(agent, root, data):
    write(Path(folder_of(agent), f"s.{PID}.json"), data)
    [provider] = ProviderRegistry(Home.locate()).at([Root(agent, root)])
    liveness, now = provider.liveness, time.monotonic()
    seen = liveness.presence("s", now, prompts=True)
    assert seen.pid in (None, PID)
    format_time(seen.since), format_time(seen.held_since)
    assert "\0" not in f"{seen.asks}{seen.successor_id}"
    assert set(liveness.live_session_ids(now)) <= {"s"}
    provider.permissions.rights("s", now)
    return seen


@pytest.mark.parametrize("agent", ["pi", "gemini"])
def test_each_field_of_a_presence_record_with_odd_values(home, agent):
    sound = presence_record(root := str(home))
    assert check_presence(agent, root, json.dumps(sound).encode()).pid == PID
    cut = check_presence(agent, root, json.dumps(sound | {"asks": "rm \ud83d"}).encode())
    assert cut.asks == "rm \ufffd"
    for key in sound:
        for odd in (None, -1, 1e308, 10**30, "", "/a\0b"):
            check_presence(agent, root, json.dumps(sound | {key: odd}).encode())


@fuzz(60)
@given(st.sampled_from(["pi", "gemini"]), st.data())
def test_a_damaged_presence_record_is_no_fault(home, agent, data):
    check_presence(agent, str(home), data.draw(spoilt(presence_record(str(home)))))


ENTRY = {"pid": PID, "sessionId": "s", "cwd": "/app", "name": "n", "status": "busy"}
ENTRY |= {"procStart": "7", "pidDomain": "linux:0:pid:[1]", "startedAt": NOW * 1000}
TEAM = {"members": [{"agentId": "a@t", "name": "a", "backendType": "tmux"}], "leadAgentId": "l"}
TEAM |= {"leadSessionId": "s", "leadProcess": {"pid": PID, "procStart": "7"}}


@fuzz(100)
@given(spoilt(ENTRY), spoilt(TEAM))
def test_a_live_process_has_an_entry_or_counts_as_unreadable(home, entry, team):
    write(Path(home, f"sessions/{PID}.json"), entry)
    write(Path(home, "teams/t/config.json"), team)
    listing = Registry(f"{home}/sessions").listing(time.monotonic())
    assert len(listing.entries) + len(listing.unreadable) == 1
    for each in listing.entries:
        assert not each.is_alive or each.pid == PID
        led = Teams(f"{home}/teams").led_by(each)
        assert not led or all(isinstance(member.name, str) for member in led.teammates)


@fuzz(60)
@given(spoilt([NOW, "Bash", "digest"]))
def test_a_damaged_note_of_the_hook_hides_no_other(home, line):
    write(path := Path(home, "notes"), line + b'\n[1.0, "Bash", "d"]\n')
    assert hook.requests_in(path)[-1] == (1.0, "Bash", "d")


WORKER = Worker(stem=b"", name="w", pid=PID, started_at=NOW, namespace=None, directory=b"/app")
SOUND_WORKER = msgspec.structs.asdict(WORKER) | {"namespace": kernel.pid_namespace()}
WORKERS = mutated(SOUND_WORKER, st.sampled_from(ODD_PARTS)).map(msgspec.msgpack.encode)


@fuzz(100)
@given(WORKERS | damaged(msgspec.msgpack.encode(WORKER)))
def test_a_damaged_record_of_a_worker_hides_no_other(home, data):
    write(Path(home, "workers/bad.record"), data)
    write(Path(home, "workers/good.record"), msgspec.msgpack.encode(SOUND_WORKER | {"name": "ok"}))
    store = WorkerStore(f"{home}/workers")
    assert store.named("ok").is_alive
    for worker in store.all():
        format_time(worker.started_at)
        assert worker.last_lines() == ""


PATHS = spliced(*"/a %$\"'\\;#<&é", "%%", "$$", "%h").filter(str.isprintable)


@pytest.mark.parametrize("kind", [Systemd, Launchd])
@fuzz(60)
@given(PATHS, PATHS, st.data())
def test_a_service_file_gives_back_its_command_and_damage_is_no_fault(kind, first, second, data):
    manager, command = kind("ccwatch"), [f"/{first}", second, "daemon"]
    try:
        definition = manager.definition(command, {"CCWATCH_HOME": second})
    except ValueError:
        assert set(first) & set("\"'\\")
        return
    assert manager.command_in(definition) == command
    start = data.draw(st.sampled_from([b"", b"bplist00"]))
    words = manager.command_in(start + data.draw(damaged(definition)))
    assert all(isinstance(word, str) for word in words)


@pytest.mark.parametrize(
    "content", ["<date>x</date>", "<key>a</key>", "</array>", "<dict><true/></dict>", "<real/>"]
)
@pytest.mark.parametrize("encoding", ["UTF-8", "UTF-9"])
def test_a_property_list_that_makes_no_sense_has_no_command(content, encoding):
    text = f'<?xml version="1.0" encoding="{encoding}"?><plist>{content}</plist>'
    assert Launchd("ccwatch").command_in(text.encode()) == []
