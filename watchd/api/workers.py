"""Starting a worker, stopping a session, and going to its terminal."""

import time
from collections.abc import Sequence
from dataclasses import KW_ONLY, field
from typing import Annotated, Literal, Required, TypedDict

from watchd.api.events import EventInfo, TargetInfo
from watchd.api.request import About, Duration, Request, TimeLimit, declare, time_limit
from watchd.api.waits import Wait
from watchd.util.durations import parse_duration

_Session = Annotated[str, About("A worker's name, or any other name of a session.")]


class RunResult(TypedDict, total=False):
    """A worker, with the result of the wait on it. Without a wait, the status is `armed`."""

    status: Required[Literal["armed", "event", "waiting", "gap", "cursor_expired"]]
    cursor: Required[str]
    events: Required[list[EventInfo]]
    targets: list[TargetInfo]
    pending: list[str]
    gap_reason: str
    gap_target: str
    message: str
    warnings: Required[list[str]]
    pid: Required[int]
    log: Required[str]
    name: str
    #: Absent if it had none when `run` stopped looking, as at a dialog. The events have it.
    session_id: str
    worktree: str
    branch: str


@declare("run")
class Run(Request[RunResult]):
    """Start an agent as a worker, and wait until its work is done."""

    runs_in_caller = True

    command: Annotated[Sequence[str], About("The program and its arguments. No shell reads them.")]
    _: KW_ONLY
    name: Annotated[str | None, About("A name for its session, and for the watch.")] = None
    worktree: Annotated[
        bool | str, About("Work in a new git worktree: on this branch, or with True on a new one.")
    ] = False
    terminal: Annotated[bool, About("Start it in a new tab or tmux window.")] = False
    cwd: Annotated[str | None, About("Where to start it; by default here.")] = None
    input: Annotated[str | None, About("Its standard input; by default it has none.")] = None
    wait: Annotated[bool, About("With False, return the cursor once it has a session.")] = True
    timeout: Annotated[Duration | None, About("How long to wait. The worker then goes on.")] = None
    full: Annotated[bool, About("Give whole messages instead of 2 KiB excerpts.")] = False
    until: Annotated[Sequence[str], About("The conditions, as for arm; by default done.")] = ()
    phrase: Annotated[str | None, About("Wait for a message that contains this exact text.")] = None
    stalled: Annotated[Duration | None, About("How long a silence is a stall, such as 15m.")] = None
    channels: Annotated[Sequence[str], About("Channels to watch as well.")] = ()
    all: Annotated[bool | None, About("Return when the worker and every channel match.")] = None
    fail_fast: Annotated[
        bool | None, About("With all: return at the first outcome other than completed.")
    ] = None
    ignore_background: Annotated[
        bool | None, About("Do not wait for commands or timers that the work leaves running.")
    ] = None
    #: The worker reads this process's own standard input.
    passes_stdin: bool = False
    #: In seconds since the epoch. The timeout counts from here.
    asked_at: float = field(default_factory=time.time)

    @property
    def limit(self) -> TimeLimit:
        seconds = None if self.timeout is None else parse_duration(self.timeout, "timeout")
        return time_limit(seconds, self.asked_at)

    def follow_up(self, result: RunResult) -> Wait | None:
        if not self.wait:
            return None
        return Wait(result["cursor"], full=self.full, reveal=self.reveal, **self.limit)


class StopResult(TypedDict, total=False):
    """`interrupted` means that only the turn which a shared server ran for it was ended."""

    status: Required[Literal["stopped", "interrupted", "not_running"]]
    #: Absent for a worker that had no session yet.
    session_id: str
    #: The processes that were ended, and whether any had to be killed.
    pids: Required[list[int]]
    forced: Required[bool]
    warnings: Required[list[str]]


@declare("stop")
class Stop(Request[StopResult]):
    """End a session's own process, gently and then by force. A shared server is never ended."""

    runs_in_caller = True

    session: _Session


class AttachResult(TypedDict, total=False):
    """`found` means that the terminal is known, but was not brought to the front."""

    status: Required[Literal["focused", "found"]]
    session_id: str
    pid: Required[int]
    tty: Required[str]
    #: The terminal's program, and its own id of the pane.
    terminal: str
    pane: str
    #: What shows that pane in another terminal.
    command: list[str]


@declare("attach")
class Attach(Request[AttachResult]):
    """Go to the tmux, WezTerm or kitty pane that a session is open in, or name its terminal."""

    runs_in_caller = True

    session: _Session
