"""The same steps for either stand-in, and short ways to read a result."""

import asyncio
import inspect
import os
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

from harness import ClaudeActor, CodexActor, until

HOUR = 3600


def begin(agent, prompt="Go."):
    """Start a turn, in a live process."""
    if not agent.process or agent.process.poll() is not None:
        agent.launch()
    if agent.provider == "claude":
        agent.announce("busy")
    agent.prompt(prompt)
    return agent


def finish(agent, answer="Done."):
    agent.finish(answer)
    if agent.provider == "claude":
        agent.announce("idle")
    return agent


def another(agent, **options):
    return type(agent)(agent.box, **options)


def team(box, size):
    return [(ClaudeActor, CodexActor)[number % 2](box) for number in range(size)]


def age(path, seconds):
    then = time.time() - seconds
    os.utime(path, (then, then))


def with_history(agent):
    agent.skew = -HOUR
    age(agent.turn("Long ago.").path, HOUR)
    agent.skew = 0
    return agent


def bystander(box):
    """A process in the project's directory that never holds a session."""
    process = subprocess.Popen(["sleep", "3600"], cwd=box.cwd, env={})
    box.callback(end, process)
    return process


def end(process):
    process.kill()
    process.wait()


def ask_permission(claude, command):
    call = claude.call(command)
    claude.announce("waiting", "permission prompt")
    return call


def start_job(agent, job="4711"):
    call = agent.call("make all")
    if agent.provider == "claude":
        agent.result(call, "Running in the background.", backgroundTaskId=job)
    else:
        agent.result(call, f"Process running with session ID {job}\nOutput:\n")


def leave_a_server(agent, seconds_ago):
    agent.launch().skew = -seconds_ago
    start_job(begin(agent))
    agent.finish("It is up.")
    agent.skew = 0
    if agent.provider == "claude":
        agent.announce("shell")
    return agent


def hide(agent, monkeypatch):
    """Leave what a sandbox would show of a live agent: its files, and no process."""
    agent.kill()
    if agent.provider == "claude":
        agent.announce(agent.entry["status"], pidDomain="linux::pid:[1]")
    else:
        monkeypatch.setenv("CODEX_SANDBOX_NETWORK_DISABLED", "1")


def blocked_wait(engine, cursor, timeout=30):
    """A future for a wait that has read its targets, and has gone to sleep."""
    pool = ThreadPoolExecutor(1)
    future = pool.submit(engine.wait, cursor, timeout)
    pool.shutdown(wait=False)
    until(lambda: future.done() or engine.local.portal.call(_a_wait_sleeps), "the wait to sleep")
    return future


def _a_wait_sleeps():
    return any(_sleeps(task.get_coro()) for task in asyncio.all_tasks())


def _sleeps(coroutine):
    """Whether the wait loop itself, and nothing that it calls, is awaiting an event."""
    names = []
    while inspect.iscoroutine(coroutine):
        names.append(coroutine.__qualname__)
        coroutine = coroutine.cr_await
    return ("WaitLoop._loop", "Event.wait") in pairwise(names)


def only(result, *keys):
    """Some fields of a result's one event."""
    assert result["status"] == "event", result
    (event,) = result["events"]
    values = tuple(event.get(key) for key in keys)
    return values if len(keys) > 1 else values[0]


def excerpts(result):
    return [event.get("excerpt") for event in result["events"]]


def quiet_state(result):
    """The state of the one target, in a result that has no event."""
    assert result["status"] == "waiting", result
    (target,) = result["targets"]
    return target["state"]
