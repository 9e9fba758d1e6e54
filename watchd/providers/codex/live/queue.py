"""Prompting an idle Codex thread through ``codex queue``, or a message through its server."""

import math
import os
import shutil
import subprocess
import time
from contextlib import suppress
from functools import partial
from itertools import pairwise

from watchd.errors import is_shortage
from watchd.model import Caller, Outcome
from watchd.providers.base import Provider
from watchd.providers.codex.live.server import Unreachable, start_turn
from watchd.providers.parts.delivery import (
    Asker,
    Closed,
    Delivery,
    MessageRoute,
    Undeliverable,
    Uninvited,
    Unwakeable,
    WaitAdvice,
    Waker,
)
from watchd.providers.peer_message import PeerMessage
from watchd.providers.reading import at_end
from watchd.settings.paths import Home
from watchd.system import processes

_PATIENCE_SECONDS = 30.0
_UPTAKE_SECONDS = 25.0  # Off the server, Codex looks at its queue every 10 s.
_PAUSED = (
    "its last turn was interrupted, and off its background server Codex then takes nothing until "
    "its user has prompted it"
)
_UNPROMPTED = (
    "the session has had no prompt yet, and off its background server Codex takes no message "
    "before the first. Type one there, or start a worker with `ccwatch run`"
)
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
        return lambda prompt: _queue(program, self._provider.root, session_id, prompt.text)

    def message_route(self, session_id: str, home: Home, as_of: float) -> MessageRoute:
        presence = self._provider.liveness.presence(session_id, as_of)
        if (holder := presence.pid) is None:
            raise Undeliverable("no running Codex is seen to have the session")
        if self._provider.details(session_id).parent_id is not None:
            raise Undeliverable("a subagent takes prompts only from its parent")
        if is_exec(holder):
            raise Uninvited("`codex exec` is a headless run, which takes no message")
        is_served = self._provider.liveness.holds_for_others(holder)
        if not is_served and self._is_paused(session_id, presence.held_since or math.inf):
            raise Undeliverable(_PAUSED)
        return MessageRoute(partial(self._send, holder, session_id), _UPTAKE_SECONDS)

    def _is_paused(self, thread_id: str, held_since: float) -> bool:
        """A pointer would lie in the queue until its message had failed, and then waste a turn."""
        if thread_id not in self._provider.files:
            return False
        turns = at_end(self._provider.reader(thread_id)).turns
        last = None if turns.running else turns.last
        return bool(last and last.outcome is Outcome.INTERRUPTED and (last.at or 0) > held_since)

    def _send(self, holder: int, thread_id: str, message: PeerMessage) -> None:
        """Only the background server can mark a text as not the user's."""
        root = self._provider.root
        if self._provider.liveness.holds_for_others(holder):
            with suppress(Unreachable):  # An editor has a server of its own.
                return start_turn(root, thread_id, message.framed)
        if not (program := _program_of(holder)):
            raise Undeliverable("the codex program cannot be found")
        try:
            return _queue(program, root, thread_id, message.pointer)
        except Unwakeable as refusal:
            is_new = thread_id not in self._provider.files
            raise Undeliverable(_UNPROMPTED if is_new else str(refusal)) from refusal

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
    program = processes.program_of(holder) or ""
    if os.path.basename(program).startswith("codex") and os.path.exists(program):
        return program
    return shutil.which("codex")


def _queue(program: str, root: str, thread_id: str, text: str) -> None:
    try:
        done = subprocess.run(
            [program, "queue", "--thread", thread_id, "--message", text],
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
