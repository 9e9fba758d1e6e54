"""The self-test's checks. Each returns its finding, or raises ``Failed``."""

import os
import time
from collections.abc import Callable
from functools import partial

from ccwatch_cli.self_test.home import PATIENCE_SECONDS, Failed, TemporaryHome, summary
from ccwatch_cli.self_test.stand_ins import Claude, Codex, StandIn
from watchd.client.connection import PYTHON
from watchd.doctor.findings import Finding, ok, warning
from watchd.system.confinement import CONFINED
from watchd.util.wire import Json

_SLOW_SECONDS = 3.0


def daemon(home: TemporaryHome) -> Finding:
    if not home.run("daemon", "start", "--json")["running"]:
        raise Failed("A daemon started, but does not answer.")
    return ok("A daemon starts, and answers on its socket.")


def growth(home: TemporaryHome) -> Finding:
    agent = Codex(home)
    seconds = _time_end(home, agent, agent.finish, "completed")
    return _timed("A turn's end was read from a transcript that is held open", seconds)


def start(home: TemporaryHome) -> Finding:
    # Its entry seems older than its process, so only `procStart` can show that the two belong.
    agent = Claude(home, startedAt=round((time.time() - 3600) * 1000))
    armed = home.run("wait", "arm", agent.id, "--json")
    if armed["targets"][0].get("state") != "running":
        raise Failed("The start that Claude Code records for its process was not recognised.")
    return ok("A Claude Code was known by the start that it records for its process.")


def kill(home: TemporaryHome) -> Finding:
    agent = Claude(home)
    seconds = _time_end(home, agent, agent.kill, "interrupted")
    return _timed("A Claude Code was seen to work, and its kill was reported", seconds)


def lock(home: TemporaryHome) -> Finding:
    agent = Codex(home)
    seconds = _time_end(home, agent, agent.kill, "interrupted")
    return _timed("A Codex was seen by its lock, and the lock's release was reported", seconds)


def wake(home: TemporaryHome) -> Finding:
    sleeper, worker = Claude(home), Codex(home)
    sleeper.finish()
    cursor = home.run("wait", "arm", worker.id, "--json")["cursor"]
    home.run("wake", "set", cursor, "--timeout", "1m", env=sleeper.env)
    sleeper.inbox.settimeout(PATIENCE_SECONDS)
    began = time.monotonic()
    worker.finish()
    try:
        with sleeper.inbox.accept()[0] as sender, sender.makefile("rb") as lines:
            sender.settimeout(PATIENCE_SECONDS)
            prompt = lines.read()
    except TimeoutError:
        raise Failed(f"A wake did not arrive within {PATIENCE_SECONDS} s.") from None
    if cursor.encode() not in prompt:
        raise Failed("A wake arrived without its cursor.")
    return _timed("A wake reached its session's inbox", time.monotonic() - began)


def sandbox(home: TemporaryHome) -> Finding:
    if not _can_confine(home):
        return warning(
            f"Not checked, since `{CONFINED[0]}` is missing or cannot make a sandbox here.",
            "If your agents use a sandbox, try `ccwatch doctor` in an agent's shell.",
        )
    # An agent's sandbox names itself in a variable, and blocks the daemon's socket.
    env = {"CODEX_SANDBOX": "self-test", "CCWATCH_NO_DAEMON": "1"}
    run = partial(home.run, env=env, within=CONFINED)
    agents = Claude(home), Codex(home)
    cursor = run("wait", "arm", *(agent.id for agent in agents), "--json")["cursor"]
    if (early := run("wait", cursor, "--timeout", "1"))["status"] != "waiting":
        raise Failed(f"A wait gave {summary(early)} for agents that it could not see.")
    agents[0].finish()
    _require(run("wait", cursor, "--timeout", str(PATIENCE_SECONDS)), "completed")
    return ok(f"Under `{CONFINED[0]}`, a wait took no hidden agent for dead, and got its answer.")


def _can_confine(home: TemporaryHome) -> bool:
    try:
        return home.spawn([*CONFINED, *PYTHON, "-c", ""]).wait(PATIENCE_SECONDS) == os.EX_OK
    except OSError:
        return False


def _time_end(
    home: TemporaryHome, agent: StandIn, cause: Callable[[], None], outcome: str
) -> float:
    armed = home.run("wait", "arm", agent.id, "--json")
    if (state := armed["targets"][0].get("state")) != "running":
        raise Failed(f"An agent at work was taken for `{state}`.")
    result, seconds = home.time_wait(armed["cursor"], cause)
    _require(result, outcome)
    return seconds


def _require(result: Json, outcome: str) -> None:
    if [event.get("outcome") for event in result.get("events", ())] != [outcome]:
        raise Failed(f"A wait gave {summary(result)} in place of `{outcome}`.")


def _timed(what: str, seconds: float) -> Finding:
    milliseconds = round(seconds * 1000)
    message = f"{what} in {milliseconds} ms."
    if seconds > _SLOW_SECONDS:
        cure = "That is slow. Run it again when the machine is less busy."
        return warning(message, cure, milliseconds=milliseconds)
    return ok(message, milliseconds=milliseconds)
