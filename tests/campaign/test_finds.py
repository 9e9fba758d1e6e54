"""What campaigns have found, each made to happen every time."""

import errno
import gc
import json
import os
import resource
import time
from contextlib import contextmanager
from random import Random
from types import SimpleNamespace
from unittest.mock import Mock

import psutil
import pytest
from harness import McpClient, until
from harness.conditions import altered, linux_only
from harness.receiver import Receiver
from harness.wire import Wire
from tail.files import compress, pad
from watch.scenes import begin, finish, only, quiet_state

from campaign.writers import Writer
from watchd.discovery.registry import ProviderRegistry
from watchd.providers.presence import Activity
from watchd.tail.inflated import Inflated
from watchd.util.times import parse_time

pytestmark = linux_only


@contextmanager
def no_descriptors(pid):
    before = resource.prlimit(pid, resource.RLIMIT_NOFILE)
    resource.prlimit(pid, resource.RLIMIT_NOFILE, (0, before[1]))
    try:
        yield
    finally:
        resource.prlimit(pid, resource.RLIMIT_NOFILE, before)


@pytest.mark.parametrize("restarts", [False, True])
def test_a_clock_that_is_set_forward_interrupts_no_turn(engine, agent, monkeypatch, restarts):
    cursor, true_time = engine.arm(begin(agent).id, until=["turn_end"]), time.time
    agent.call("make")
    monkeypatch.setattr(time, "time", lambda: true_time() + 3600)
    if restarts:
        engine.restart()
    assert quiet_state(engine.look(cursor)) == "running"
    finish(agent)
    assert only(engine.wait(cursor), "outcome") == "completed"


def test_a_process_that_cannot_be_looked_at_for_want_of_descriptors_is_not_gone(agent):
    provider = ProviderRegistry().owner_of(str(begin(agent).path)).provider
    assert provider.liveness.presence(agent.id, time.monotonic()).is_live
    with no_descriptors(os.getpid()), pytest.raises(OSError) as raised:
        provider.liveness.presence(agent.id, as_of := time.monotonic())
    assert raised.value.errno == errno.EMFILE

    agent.kill()  # The look that failed must not pass for one that saw it alive.
    assert provider.liveness.presence(agent.id, as_of).activity is Activity.GONE


def test_a_daemon_with_no_descriptors_says_so_and_blames_no_sandbox(box, claude):
    wire, cursor = Wire(box).greet(), box.arm(claude.turn().id, "--until", "turn_end")
    send = wire.request("signal", channel="a", body="b")
    requests = [send, wire.request("wait", cursor=cursor)]
    wire.exchange(send)
    with no_descriptors(box.daemon_status()["pid"]):
        errors = [wire.exchange(request) for request in requests]
    for error in errors:
        assert error["error"] == "unavailable"
        assert "ulimit -n" in error["message"]
    assert "result" in wire.exchange(send)


def test_a_daemon_that_failed_to_load_the_mcp_sdk_is_replaced(box):
    wire, pid = Wire(box).greet(), box.daemon_status()["pid"]
    with no_descriptors(pid):
        wire.send(wire.request("mcp"))
        assert not wire.lines.read().strip()
    assert McpClient(box).call("send_session_signal", channel="a", body="b")["signal_id"]
    assert box.daemon_status()["pid"] != pid


def test_what_was_decompressed_is_let_go_once_the_rollout_is_resumed(engine, codex):
    def decompressed():
        gc.collect()
        return [each.size for each in gc.get_objects() if isinstance(each, Inflated)]

    pad(codex, 12_345)
    plain, packed = codex.path.read_bytes(), compress(codex.path)
    codex.path.unlink()
    cursor = engine.arm(codex.id, until=["turn_end"])
    assert len(plain) in decompressed()

    codex.path.write_bytes(plain)
    packed.unlink()
    engine.look(cursor)
    assert len(plain) not in decompressed()


def test_a_writer_that_is_resumed_within_a_work_goes_by_the_present_clock(codex):
    """Records from before their process began would pass for an earlier process's."""
    clock = SimpleNamespace(clock_offset=-5)
    world = Mock(writers=[], history=[], installation=clock, random=Random)
    world.codex_server.flags = {}
    writer = Writer(world, codex)
    codex.kill()
    clock.clock_offset, resumed_at = 0, time.time()
    writer._start_turn(codex.prompt)
    last = json.loads(codex.path.read_bytes().splitlines()[-1])
    assert parse_time(last["timestamp"]) > resumed_at - 1


def test_a_message_keeps_its_answer_when_the_clock_is_put_back_unseen(box):
    receiver = Receiver(box)
    asked = box.json("ask", receiver.actor.id, "Review it.", "--no-wait", "--json")
    line = receiver.posted()
    daemon = psutil.Process(box.daemon_status()["pid"])
    daemon.suspend()
    receiver.take(line)
    receiver.finish("The message's answer.")
    receiver.actor.skew = -90
    receiver.actor.turn("The user's answer.")
    daemon.resume()
    result = box.json("wait", asked["cursor"], "--timeout=50")
    assert only(result, "excerpt") == "The message's answer."


def test_a_long_shortage_does_not_fail_a_message_that_was_answered(box):
    hasty = altered({"watchd.messages.delivery._MOST_FAILURES": 1})
    daemon, receiver = box.start("daemon", "run", program=hasty), Receiver(box)
    until(lambda: box.daemon_status().get("pid") == daemon.pid, "the daemon")
    asked = box.json("ask", receiver.actor.id, "Review it.", "--no-wait", "--json")
    line, log = receiver.posted(), box.state / "daemon.log"
    with no_descriptors(daemon.pid):
        receiver.take(line)
        receiver.finish("The message's answer.")
        until(lambda: "A message is held up" in log.read_text(), "a failure")
    result = box.json("wait", asked["cursor"], "--timeout=50")
    assert only(result, "outcome", "excerpt") == ("completed", "The message's answer.")
