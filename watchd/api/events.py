"""Events and targets, as results show them. specs/events.md says what each field holds."""

from typing import NotRequired, Required, TypedDict

#: An excerpt is masked as it is cut, and a signal's body reaches its receiver as it was sent.
EVENT_TEXTS = frozenset({"excerpt", "body"})


class FailureInfo(TypedDict):
    """Why a turn failed."""

    #: rate_limit, auth, server, limit or other.
    kind: str
    message: str
    retry_at: NotRequired[str]


class JobInfo(TypedDict):
    """A command or timer that a turn left running."""

    kind: str
    description: str
    command: str


class DenialInfo(TypedDict):
    """A tool call that was not made, for want of permission."""

    tool: str
    summary: str


class TurnInfo(TypedDict, total=False):
    """How a turn ended."""

    turn_id: str
    #: completed, failed, refused, interrupted or gone.
    outcome: str
    at: str
    inferred: bool
    reason: str
    failure: FailureInfo
    excerpt: str
    truncated: bool
    masked: bool


class EventFields(TurnInfo, total=False):
    """What the events of a wait and of `tail` share. An empty or false field is left out."""

    kind: Required[str]
    matched: list[str]
    provider: str
    name: str
    pid: int
    channel: str
    host: str
    project_key: str
    background_work: bool
    background_unknown: bool
    background: list[JobInfo]
    files_changed: list[str]
    denied: list[DenialInfo]
    already: bool
    predecessor_id: str
    successor_id: str
    signal_id: str
    from_session_id: str
    message_id: str
    shared: bool
    body: str


class EventInfo(EventFields, total=False):
    """Something that a wait was waiting for."""

    event_id: Required[str]
    session_id: str
    #: In a paged result: where this piece of the text begins, and whether another follows.
    text_offset: int
    continues: bool


class TailEvent(EventFields, total=False):
    """An event of any session, or a notice whose ``kind`` is ``gap`` or ``error``."""

    event_id: str
    #: None in the notice of a provider that failed.
    session_id: str | None
    project: str
    parent_id: str
    gap_reason: str
    error: str
    message: str


class TargetInfo(TypedDict, total=False):
    """A watched session or channel, and its present state."""

    session_id: str
    channel: str
    #: The ``pid:N`` or ``cwd:PATH`` of a session that has yet to be found.
    expecting: str
    #: The question whose answer is awaited.
    message_id: str
    host: str
    provider: str
    project_key: str
    #: running, idle, blocked, exited, expected or unknown.
    state: str
    warning: str
    #: Only at arming.
    last_turn: TurnInfo


class WatchSummary(TypedDict):
    """What a watch waits for. Each target has only the field that names it."""

    until: list[str]
    phrase: NotRequired[str]
    all: NotRequired[bool]
    targets: list[TargetInfo]
