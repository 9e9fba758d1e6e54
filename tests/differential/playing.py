"""Plays a plan with the real agent, while ccwatch waits for it."""

import re
import shlex
import subprocess
import time
from contextlib import closing, suppress

import psutil
from live.installed import install
from rig import RigError, until

from . import accounts
from .waiting import Waiter

PAST_PROMPT, PAST_ANSWER = "Say hello. [[play past]]", "An earlier answer."
#: A terminal that has done nothing for this long has finished.
QUIET_SECONDS = 2
#: How long after the agent's last sign of work a missing `done` is called a hang.
HANG_SECONDS = 15
#: The contract's time after which only commands and timers give `background`.
BACKGROUND_SECONDS = 30
#: A timer takes up to two minutes, and the steps before it as long on a loaded machine.
RUN_SECONDS = 300


def play(run, box):
    """Return the agent's account and ccwatch's."""
    run.world.model.scripts["past"] = f"[[say {PAST_ANSWER}]]"
    waiter = Waiter(box)
    if run.is_other:  # Much of what they do shows only to the extension that this adds.
        install(box, run.agent)
    with run.cleanup, closing(waiter):
        (_start_headless if run.headless else _start_terminal)(run, waiter)
        _let_finish(run, waiter)
        account = (accounts.of_headless if run.headless else accounts.of_terminal)(run)
        return account, waiter.report()


def work_in_the_past(run):
    """A headless run of its own, for the one under test to resume."""
    output = run.agent.headless(PAST_PROMPT).communicate(timeout=60)[0]
    if PAST_ANSWER not in output:
        raise RigError(f"the earlier run failed: {output}")
    if not run.is_other:
        (run.session,) = run.sessions()
    run.works += 1


def _start_headless(run, waiter):
    for action in run.before_start:
        action()
    run.agent.configure()
    root = run.world.root
    if run.is_other:
        run.command = run.agent.headless_command(run.prompt, *run.flags, *run.last_args)
    else:
        prompt = ["--", run.prompt] if run.prompt else []
        flags = [*run.flags, *accounts.result_flags(run), *run.last_args]
        run.command = [run.agent.binary, *run.subcommand, *flags, *prompt]
    (root / "stdin").write_text(run.input)
    # The shell holds the agent back, so that the wait can begin before the session does.
    line = f"read go; exec {shlex.join(run.command)} <{root}/stdin >{root}/stdout 2>{root}/stderr"
    where = {"cwd": run.world.cwd, "env": run.agent.env}
    run.process = subprocess.Popen(["sh", "-c", line], stdin=subprocess.PIPE, **where)
    run.world.children.append(run.process)
    if run.random.random() < 0.5:
        waiter.wait_on(f"pid:{run.process.pid}")
        run.process.stdin.close()
    else:
        run.hold_first_reply("waiter")
        run.process.stdin.close()
        until(lambda: _has_asked(run) or run.process.poll() is not None, "the first request")
        waiter.wait_on(f"pid:{run.process.pid}")
        run.world.model.gate("waiter").set()


def _has_asked(run):
    """A side request counts too: those of `/insights` come first, and are held like any other."""
    return any(each.name in run.scripts for each in run.world.model.exchanges)


def _start_terminal(run, waiter):
    for action in run.before_start:
        action()
    run.command = [run.agent.binary, *run.subcommand, *run.flags, *run.last_args]
    run.terminal = run.terminal or run.agent.interactive(*run.command[1:])
    if run.has_past:
        run.terminal.send(PAST_PROMPT)
        run.terminal.see(PAST_ANSWER)
        until(lambda: not _looks_busy(run), "the earlier work's end")
        if run.is_other:
            run.session = waiter.finished_session()
        else:
            until(lambda: _has_recorded_past(run), "the record of that end")
            run.session = run.sessions()[-1]
        run.works += 1
    for action in run.before_arming:
        action()
    waiter.arm_and_wait(run.session or f"pid:{run.terminal.pid}")
    for action in run.before_prompt:
        action()
    if run.prompt:
        run.terminal.send(run.prompt)
    until(lambda: run.leaves_idle or run.exchanges(), "the first request")


def _has_recorded_past(run):
    end = b"turn_duration" if run.claude else b"task_complete"
    return any(end in path.read_bytes() for path in run.agent.transcripts())


def _let_finish(run, waiter):
    """Go on until the agent has finished, whatever ccwatch says, and then until that has too."""
    began = active = time.time()
    while time.time() < began + RUN_SECONDS:
        for trigger in list(run.triggers):
            if found := trigger[0]():
                run.triggers.remove(trigger)
                trigger[1](found)
                active = time.time()
        if _is_working(run):
            active = time.time()
        active = max([active] + [each.finished or 0 for each in run.exchanges()])
        if not waiter.is_over(lasting=run.lasting_job and not run.awaited):
            patience = HANG_SECONDS + (BACKGROUND_SECONDS if run.lasting_job else 0)
        else:
            patience = 0 if run.headless else QUIET_SECONDS
        if time.time() - active > patience + 0.1:
            return
        time.sleep(0.05 if run.headless else 0.2)
    raise RigError("the agent did not finish")


def _is_working(run):
    if run.headless:
        return run.process.poll() is None
    return (
        any(each.finished is None for each in run.exchanges())
        or not all(condition() for condition in run.awaited)
        or runs_slow_command(run)
        or _looks_busy(run)
    )


def _looks_busy(run):
    return bool(re.search(run.agent.busy_pattern, run.terminal.screen()))


def runs_slow_command(run):
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if any(f"{run.marks}/end" in word for word in process.cmdline()):
                return True
    return False
