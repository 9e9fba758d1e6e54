"""Prompting an idle Codex thread through ``codex queue``."""

import os
import shutil
import subprocess
import time
from contextlib import suppress
from functools import partial
from itertools import pairwise

import psutil

from watchd.errors import is_shortage
from watchd.model import Caller
from watchd.providers.base import Provider
from watchd.providers.delivery import Asker, Closed, Delivery, Unwakeable, WaitAdvice, Waker
from watchd.providers.wake_prompt import WakePrompt
from watchd.system import processes

_PATIENCE_SECONDS = 30.0
_TAKE_A_VALUE = frozenset(
    "-c --config -m --model -p --profile -s --sandbox -a --ask-for-approval -C --cd -i --image "
    "--add-dir --enable --disable --local-provider --remote --remote-auth-token-env --env".split()
)


class CodexDelivery(Delivery):
    """Queues a prompt, which the thread takes once it is between turns."""

    keeps_queued_prompts = True

    def __init__(self, provider: Provider) -> None:
        super().__init__(provider.title)
        self._provider = provider

    def waker(self, session_id: str, asker: Asker, as_of: float) -> Waker:
        holder = self._provider.liveness.presence(session_id, as_of).pid
        if holder is None:
            raise Closed("no running Codex is seen to have it")
        if self._provider.details(session_id).parent_id is not None:
            raise Unwakeable("a subagent takes prompts only from its parent")
        if is_exec(holder):
            raise Closed("`codex exec` ends with its turn, and drops what is queued")
        if not (program := _program_of(holder)):
            raise Unwakeable("the codex program cannot be found")
        return partial(_queue, program, self._provider.root, session_id)

    def wait_advice(self, session_id: str, caller: Caller) -> WaitAdvice:
        holder = self._provider.liveness.presence(session_id, time.monotonic()).pid
        is_headless = holder and (is_exec(holder) or self._provider.details(session_id).parent_id)
        return WaitAdvice.IN_TOOL if is_headless else WaitAdvice.FOR_WAKE


def is_exec(pid: int) -> bool:
    pairs = pairwise(processes.command_line(pid))
    words = (x for before, x in pairs if not x.startswith("-") and before not in _TAKE_A_VALUE)
    return next(words, None) in ("exec", "e", "review")


def _program_of(holder: int) -> str | None:
    """The one that has the thread, since an editor may bring its own, of another version."""
    with suppress(psutil.Error):
        program = psutil.Process(holder).exe()
        if os.path.basename(program).startswith("codex") and os.path.exists(program):
            return program
    return shutil.which("codex")


def _queue(program: str, root: str, thread_id: str, prompt: WakePrompt) -> None:
    try:
        done = subprocess.run(
            [program, "queue", "--thread", thread_id, "--message", prompt.text],
            env=os.environ | {"CODEX_HOME": root},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=_PATIENCE_SECONDS,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        if isinstance(error, OSError) and is_shortage(error):
            raise
        raise Unwakeable(f"`codex queue` did not run ({type(error).__name__})") from error
    if done.returncode:
        said = done.stderr.strip().rpartition("\n")[2][:300]
        raise Unwakeable(f"`codex queue` exited {done.returncode}: {said}")
