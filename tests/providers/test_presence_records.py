"""Presence records, as a hook and the shared JavaScript write them, and the prompt socket."""

import json
import os
import shutil
import socket
import subprocess
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import pytest

from watchd.install.extensions import extension_text
from watchd.providers.kit.presence_records import prompting, record
from watchd.providers.kit.presence_records.liveness import RecordLiveness
from watchd.providers.parts.delivery import Closed, Unwakeable
from watchd.providers.pi.provider import Pi
from watchd.providers.presence import Activity
from watchd.settings.paths import Home

# Each line of its input is an update, which it acknowledges.
DRIVER = """
import { createInterface } from "node:readline";
let count = 0;
const onPrompt = ({ text }) => {
  if (text === "refuse") throw new Error("refused");
  return { text, count: ++count };
};
const presence = openPresence("pi", { onPrompt });
for await (const line of createInterface({ input: process.stdin })) {
  presence.update(...JSON.parse(line));
  console.log("ok");
}
"""


@pytest.fixture(params=["usual", "deep"])
def liveness(request, tmp_path, monkeypatch):
    home = tmp_path / ("d" * 120 if request.param == "deep" else "s")
    monkeypatch.setenv("CCWATCH_HOME", str(home))
    Home.locate().create()
    return RecordLiveness(Pi(str(tmp_path / "agent")))


@pytest.fixture
def agent(liveness, tmp_path):
    if not shutil.which("node"):
        pytest.skip("needs node")
    (program := tmp_path / "ccwatch").touch()
    text = extension_text("pi.js", str(program), Home.locate().folder)
    (script := tmp_path / "agent.mjs").write_text(text + DRIVER)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(["node", script], text=True, **pipes) as process:

        def update(session, **changes):
            print(json.dumps([session, changes]), file=process.stdin, flush=True)
            assert process.stdout.readline() == "ok\n"

        process.update = update
        yield process
        process.kill()


def seen(liveness, session="one"):
    return liveness.presence(session, time.monotonic())


def test_a_record_shows_the_state_until_its_process_is_killed(liveness, agent):
    assert seen(liveness).activity is Activity.UNKNOWN
    agent.update("one", state="blocked", reason="dialog", asks="May it \ud800 run?")
    asking = seen(liveness)
    assert (asking.activity, asking.pid) == (Activity.BLOCKED, agent.pid)
    assert asking.asks == "May it \ufffd run?"
    agent.update("one", state="busy")
    assert (seen(liveness).activity, seen(liveness).asks) == (Activity.BUSY, None)
    assert list(liveness.holders(time.monotonic())) == [(agent.pid, "one")]
    agent.kill()
    agent.wait()
    assert seen(liveness).activity is Activity.GONE
    with pytest.raises(Closed):
        prompting.RecordDelivery(liveness).receiver_of("one", time.monotonic())


def test_a_prompt_is_taken_once_and_only_from_a_file_in_the_folder(liveness, agent, tmp_path):
    agent.update("one", state="idle")
    found = prompting.RecordDelivery(liveness).receiver_of("one", time.monotonic())
    for _ in range(2):
        assert prompting.send(liveness.folder, found, "a", text="hi") == {"text": "hi", "count": 1}
    with pytest.raises(Unwakeable, match="refused"):
        prompting.send(liveness.folder, found, "b", text="refuse")
    (outside := tmp_path / "x").write_text('{"session": "one", "id": "c"}')
    with (
        Home(liveness.folder).socket_address(found.socket) as address,
        socket.socket(socket.AF_UNIX) as peer,
    ):
        peer.connect(address)
        peer.sendall(f"{os.path.relpath(outside, liveness.folder)}\n".encode())
        assert json.loads(peer.recv(1000)) == {"error": "no such prompt"}
    agent.stdin.close()
    assert agent.wait() == 0  # The socket does not keep it alive.
    assert os.listdir(liveness.folder) == [f"one.{agent.pid}.json"]


def test_the_extension_does_nothing_once_ccwatch_is_removed(liveness, agent, tmp_path):
    (tmp_path / "ccwatch").unlink()
    agent.update("one", state="idle")
    assert not os.path.exists(liveness.folder)


def test_a_hook_writes_the_same_record_and_old_ones_are_deleted(liveness, tmp_path):
    with subprocess.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE) as other:
        record.update("pi", "one", other.pid, state="busy")
        record.update("pi", "one", os.getpid(), state="idle")
        record.update("pi", "elsewhere", os.getpid(), path=str(tmp_path / "other-root/s.jsonl"))
        assert (seen(liveness).activity, seen(liveness).pid) == (Activity.BUSY, other.pid)
        other.kill()
    assert (seen(liveness).activity, seen(liveness).pid) == (Activity.IDLE, os.getpid())
    Path(liveness.folder, "damaged.1.json").write_text("{")
    assert seen(liveness, "damaged").activity is Activity.UNKNOWN
    for path in Path(liveness.folder).iterdir():
        os.utime(path, (1, 1))
    assert liveness.live_session_ids(time.monotonic()) == ["one"]
    assert sorted(os.listdir(liveness.folder)) == [
        f"{name}.{os.getpid()}.json" for name in ("elsewhere", "one")
    ]
    with pytest.raises(ValueError, match="no session id"):
        record.update("pi", "../one", os.getpid())


@pytest.mark.parametrize("was_seen", [True, False])
def test_a_turn_that_is_newer_than_the_record_ends_with_a_holder_that_was_seen_in_it(
    liveness, was_seen
):
    turns = SimpleNamespace(running=SimpleNamespace(started_at=time.time() + 60))
    with subprocess.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE) as holder:
        record.update("pi", "one", holder.pid, state="open")
        assert liveness.presence("one", time.monotonic(), turns if was_seen else None).pid
        holder.kill()
    expected = Activity.GONE if was_seen else Activity.UNKNOWN
    assert liveness.presence("one", time.monotonic(), turns).activity is expected
