"""The values that all of ccwatch shares: what a decoder finds, and what a wait returns.

Times are seconds since the epoch until they leave as JSON.
"""

import os
from enum import StrEnum
from typing import Any

import msgspec
from msgspec import Struct

from watchd.next_steps import Face


class Condition(StrEnum):
    """What a watch can wait for. A cursor stores each as a bit, so new ones go at the end."""

    TURN_END = "turn_end"
    MESSAGE = "message"
    PHRASE = "phrase"
    SIGNAL = "signal"
    IDLE = "idle"
    BLOCKED = "blocked"
    STALLED = "stalled"
    EXIT = "exit"
    DONE = "done"


class EventKind(StrEnum):
    """What an event reports. Each is the condition of its name, but `done` gives `background`."""

    TURN_END = "turn_end"
    MESSAGE = "message"
    SIGNAL = "signal"
    IDLE = "idle"
    BLOCKED = "blocked"
    STALLED = "stalled"
    EXIT = "exit"
    DONE = "done"
    BACKGROUND = "background"

    @property
    def is_state(self) -> bool:
        return self.value in STATE_CONDITIONS


STATE_CONDITIONS = (Condition.BLOCKED, Condition.STALLED, Condition.IDLE, Condition.EXIT)
#: Those that rest on the end of a turn.
END_CONDITIONS = frozenset({Condition.TURN_END, Condition.IDLE, Condition.DONE})


class Outcome(StrEnum):
    """How a turn or a piece of work ended."""

    COMPLETED = "completed"
    FAILED = "failed"
    REFUSED = "refused"
    INTERRUPTED = "interrupted"
    #: Only for `done`: the process ended before any work began.
    GONE = "gone"


class State(StrEnum):
    """What a target is doing, as results show it."""

    RUNNING = "running"
    IDLE = "idle"
    BLOCKED = "blocked"
    EXITED = "exited"
    EXPECTED = "expected"
    UNKNOWN = "unknown"


class GapReason(StrEnum):
    """Why events were lost."""

    TRUNCATED = "truncated"
    REWRITTEN = "rewritten"
    REPLACED = "replaced"
    DELETED = "deleted"
    CORRUPT = "corrupt"
    STORE_RESET = "store_reset"


class FailureKind(StrEnum):
    """The class of error by which a turn failed."""

    RATE_LIMIT = "rate_limit"
    AUTH = "auth"
    SERVER = "server"
    #: The run reached the number of turns or the amount of money that it was allowed.
    LIMIT = "limit"
    OTHER = "other"


class Failure(Struct, frozen=True, omit_defaults=True):
    """Why a turn failed."""

    kind: FailureKind
    message: str
    retry_at: str | None = None


class JobKind(StrEnum):
    """What a turn can leave running."""

    SUBAGENT = "subagent"
    TEAMMATE = "teammate"
    WORKFLOW = "workflow"
    WAKE = "wake"
    COMMAND = "command"
    TIMER = "timer"


class Job(Struct, frozen=True):
    """Something that a turn started, and that can outlast it."""

    kind: JobKind
    #: When it began; None if that is not known.
    at: float | None
    description: str = ""
    command: str = ""
    #: The agent calls itself idle while this goes on, so being idle does not show it over.
    runs_while_idle: bool = False
    #: Its process may have gone since, which nothing would show.
    may_have_died: bool = False

    @property
    def may_never_end(self) -> bool:
        """Whether no end may come. A dev server or a repeating timer is meant to stay."""
        return self.may_have_died or self.kind in (JobKind.COMMAND, JobKind.TIMER)


class Denial(Struct, frozen=True):
    """A call that was not made, for want of permission."""

    tool: str
    summary: str


class Effects(Struct, frozen=True):
    """What a turn did, apart from what it said."""

    #: The paths that its editing tools changed.
    edited: tuple[str, ...] = ()
    denied: tuple[Denial, ...] = ()
    #: The sessions of the subagents that it gave work to.
    subagents: tuple[str, ...] = ()
    #: The path and the time of each edit that was cut off before its result was written.
    unconfirmed: tuple[tuple[str, float], ...] = ()


# What a decoder finds in a transcript. An ``id`` is unique within its session and kind.


class Prompt(Struct, frozen=True):
    """What starts a turn, or is added to one."""

    id: str
    at: float | None
    text: str
    #: False for a turn started by the harness or by another agent.
    by_user: bool = True
    #: The message of ccwatch's that it is, or points to.
    message_id: str | None = None
    #: A person is known to have typed it. In a subagent, any other is its parent's.
    is_typed: bool = False


class Message(Struct, frozen=True):
    """A text that the model wrote for its user."""

    id: str
    at: float | None
    text: str
    turn_id: str | None = None


class ToolCall(Struct, frozen=True):
    """A call that the model made."""

    id: str
    at: float | None
    name: str
    input: Any
    #: The command or question that a person would be shown, if the call has one.
    summary: str = ""
    #: The call is a question, which only a person can answer.
    asks: bool = False


class ToolResult(Struct, frozen=True):
    """What the call with the same id returned."""

    id: str
    at: float | None
    text: str
    is_error: bool = False
    #: The call's id, where the two cannot share one.
    answers: str | None = None

    @property
    def call_id(self) -> str:
        return self.answers or self.id


class Compaction(Struct, frozen=True):
    """The summary that replaced a session's earlier context."""

    id: str
    at: float | None
    text: str


class TurnEnd(Struct, frozen=True):
    """The end of a turn, whether a record states it or it is inferred."""

    #: The id of the turn's last prompt, message or call, so any evidence gives the same one.
    id: str
    at: float | None
    turn_id: str | None
    outcome: Outcome
    text: str = ""
    failure: Failure | None = None
    #: Why the outcome was inferred; None when the transcript states it.
    reason: str | None = None
    #: None if no job is known, but only the end of the session was searched for one.
    background_work: bool | None = False
    started_at: float | None = None
    effects: Effects = Effects()


#: A queued prompt leaves no sign until it starts. Most agents start it within this time.
NEXT_TURN_SECONDS = 0.5
#: An agent that first draws its terminal again takes longer on a busy machine.
SLOW_NEXT_TURN_SECONDS = 2.0


class Pause(Struct, frozen=True):
    """A session between two turns."""

    #: The end of the turn before it; None at the start of a session.
    end: TurnEnd | None = None
    #: When the last turn, subagent, teammate's task or workflow ended.
    since: float | None = None
    jobs: tuple[Job, ...] = ()
    #: A prompt was waiting when the turn ended.
    queued: bool = False
    #: The agent records its queue. Otherwise a queued prompt shows only by how soon it starts.
    records_queue: bool = False
    headless: bool = False
    #: The process has left, so the jobs and the queue are what it did not finish.
    left: bool = False
    #: The jobs that died unfinished, of which only evidence from outside the transcript tells.
    lost: tuple[Job, ...] = ()
    #: Where no queue is recorded: how long a queued prompt may take to start.
    next_turn_seconds: float = NEXT_TURN_SECONDS


class TurnStart(Struct, frozen=True):
    """The start of a turn, with the pause before it."""

    at: float | None
    before: Pause
    #: The job that set the turn off; None for a turn that somebody asked for.
    trigger: Job | None = None
    #: The model had answered by then, so the turn's true start may have been lost.
    is_under_way: bool = False


class Details(Struct, frozen=True, omit_defaults=True):
    """What is known about a session as a whole."""

    title: str | None = None
    #: A title that the user chose.
    name: str | None = None
    cwd: str | None = None
    branch: str | None = None
    model: str | None = None
    version: str | None = None
    parent_id: str | None = None
    #: For a subagent, the id of the call that started it.
    started_by: str | None = None
    #: The id of the session whose history this one goes on from.
    forked_from: str | None = None


class Delegation(Struct, frozen=True):
    """A call has started a subagent, or given it more work."""

    call_id: str
    session_id: str


class Rewind(Struct, frozen=True):
    """All the turns that are taken back by now, as far as the decoder has seen them."""

    #: The id of each one's prompt, and of the next prompt that was written, if there is one.
    turns: tuple[tuple[str, str], ...]


class Usage(Struct, frozen=True):
    """Tokens spent on one reply. A later entry with the same id replaces an earlier one."""

    id: str
    input_tokens: int
    output_tokens: int


class Aside(Struct, frozen=True):
    """An entry that is only for the index. It is no part of a turn, and no wait sees it."""

    entry: Prompt | Message | ToolCall | ToolResult | Usage


class Unknown(Struct, frozen=True):
    """A record of a type that this version has not heard of."""

    type: str


class Damage(Struct, frozen=True):
    """Bytes that hold no readable record."""


Entry = (
    Prompt
    | Message
    | ToolCall
    | ToolResult
    | Compaction
    | TurnStart
    | TurnEnd
    | Details
    | Delegation
    | Rewind
    | Usage
    | Aside
    | Unknown
    | Damage
)


class Background(Struct, frozen=True):
    """A job as an event shows it."""

    kind: JobKind
    description: str
    command: str


class Event(Struct, frozen=True, omit_defaults=True, kw_only=True):
    """What a wait returns. specs/events.md describes the fields."""

    event_id: str
    kind: EventKind
    matched: tuple[Condition, ...]
    session_id: str | None = None
    provider: str | None = None
    name: str | None = None
    #: The process by which the session was named.
    pid: int | None = None
    channel: str | None = None
    #: For an event that came through the hub.
    host: str | None = None
    project_key: str | None = None
    at: str | None = None
    turn_id: str | None = None
    outcome: Outcome | None = None
    inferred: bool = False
    reason: str | None = None
    failure: Failure | None = None
    background_work: bool = False
    background_unknown: bool = False
    background: tuple[Background, ...] = ()
    files_changed: tuple[str, ...] = ()
    denied: tuple[Denial, ...] = ()
    #: The state was true when the watch was armed.
    already: bool = False
    predecessor_id: str | None = None
    successor_id: str | None = None
    signal_id: str | None = None
    from_session_id: str | None = None
    message_id: str | None = None
    #: The work that took the message took other prompts too, and has one answer for all.
    shared: bool = False
    excerpt: str | None = None
    body: str | None = None
    truncated: bool = False
    #: The excerpt is a message to the waiter, who gets it uncut and unmasked. No result has this.
    is_verbatim: bool = False


class Glimpse(Struct, frozen=True):
    """A process as it was seen once."""

    started_at: float
    cwd: str | None = None
    #: Its command line, which some agents soon overwrite.
    arguments: tuple[str, ...] = ()


class Caller(Struct, frozen=True):
    """Who asks. The daemon belongs to nobody, so every request says this."""

    home: str
    cwd: str | None = None
    pid: int | None = None
    pid_namespace: int | None = None
    #: The caller and the processes it names, seen at once, since they may soon be gone.
    glimpses: dict[int, Glimpse] = {}
    #: Only the variables that the agents set or read.
    env: dict[str, str] = {}
    #: The ``_meta`` of the tool call, when the request came over MCP.
    meta: dict[str, Any] | None = None
    #: The process that made the request, as the kernel names it. All other fields are claims.
    peer: int | None = None
    face: Face = "shell"

    @classmethod
    def of(cls, fields: object, peer: int | None = None) -> "Caller":
        return msgspec.structs.replace(msgspec.convert(fields, cls, str_keys=True), peer=peer)

    def absolute(self, path: str) -> str:
        """A path as the caller means it."""
        if path == "~" or path.startswith("~/"):
            path = self.home + path[1:]
        return os.path.normpath(os.path.join(self.cwd or "/", path))
