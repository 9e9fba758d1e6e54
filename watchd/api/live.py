"""All sessions at once: which are live, and what happens in any of them."""

import time
from collections.abc import Sequence
from dataclasses import field
from typing import Annotated, NotRequired, Required, TypedDict

from watchd.api.events import EVENT_TEXTS, FailureInfo
from watchd.api.request import About, Duration, LocalOrHub, Request, declare


class LiveSummary(TypedDict, total=False):
    """What a live session is doing."""

    #: When its present state began.
    since: str
    #: How its last turn ended, and why if that failed.
    outcome: str
    failure: FailureInfo
    #: Why it is blocked, and the whole command, call or question.
    reason: str
    excerpt: str
    #: Beside an ``outcome``, it is of that turn. One that is cut ends in an ellipsis.
    last_message: str


class LiveSession(LiveSummary, total=False):
    """A session that a process holds or, with the state `exited`, has held until lately."""

    session_id: Required[str]
    provider: Required[str]
    state: Required[str]
    #: The shortest prefix that names it. This and ``is_self`` are added last, to every row.
    short_id: str
    is_self: bool
    project: str | None
    cwd: str
    #: Its own process, and never a server that it shares.
    pid: int
    #: What `run` or its user has called it.
    name: str
    #: As in `list`: its name, or else its task.
    title: str | None
    #: The title that its agent made up, or else its first prompt.
    task: str
    branch: str
    #: The linked worktree in which it works.
    worktree: str
    parent_id: str
    #: What cannot be seen of it.
    warning: str
    # The rest comes only from the hub.
    host: str
    project_key: str | None
    model: str
    started_at: str
    updated_at: str | None
    message_count: int
    input_tokens: int
    output_tokens: int
    transcript_gone: bool


class SessionLabel(TypedDict, total=False):
    """A session that a watch or a signal refers to, named as in `ps`."""

    session_id: Required[str]
    name: str
    task: str
    #: Absent if its transcript is gone.
    state: str
    parent_id: str
    host: str


#: By id, or for a session in the hub by ``ID@HOST``.
SessionLabels = dict[str, SessionLabel]


class PsResult(TypedDict):
    """Those that wait for a person come first."""

    #: Only live ones.
    sessions: list[LiveSession]
    #: Those that have ended lately, the latest first, and how many more there are.
    ended: NotRequired[list[LiveSession]]
    ended_left_out: NotRequired[int]
    warnings: NotRequired[list[str]]


@declare("ps")
class Ps(LocalOrHub[PsResult]):
    """List the live sessions, and apart from them those that have ended lately."""


@declare("tail", kw_only=True)
class Tail(Request[None]):
    """Report every session's events as ``TailProgress``, until the call is cancelled."""

    masked_earlier = EVENT_TEXTS
    is_long = True

    until: Annotated[Sequence[str], About("The conditions; by default turn_end.")] = ()
    phrase: Annotated[str | None, About("Report messages that contain this.")] = None
    stalled: Annotated[Duration | None, About("Report silences this long during work.")] = None
    project: Annotated[str | None, About("A path, with all below it, or a project's name.")] = None
    provider: Annotated[str | None, About("Only this agent's sessions.")] = None
    #: In seconds since the epoch.
    since: float = field(default_factory=time.time)
    #: The sessions that an earlier daemon saw at work. One may have been killed since.
    working: Sequence[str] = ()


class TurnSpan(TypedDict, total=False):
    """When a turn ran. One that still runs has no end."""

    started_at: Required[str]
    ended_at: str
    outcome: str
    failure: FailureInfo
    prompt: str


class ActiveSession(LiveSession):
    """A session with its recent turns."""

    turns: list[TurnSpan]
    #: How many earlier ones there were in that time.
    turns_left_out: int


class ActivityResult(TypedDict):
    """Its texts are cut short."""

    sessions: list[ActiveSession]
    ended: list[ActiveSession]
    ended_left_out: int


@declare("activity", kw_only=True)
class RecentActivity(Request[ActivityResult]):
    """The sessions of the web UI's Live page, with their turns."""

    seconds: Annotated[float, About("How far back turns go.", 1, 7 * 86400)] = 3600


class RecentSignal(TypedDict):
    """A signal as an overview shows it: cut and masked."""

    signal_id: str
    channel: str
    body: NotRequired[str]
    #: An id, or on another machine ``ID@HOST``.
    from_session_id: NotRequired[str]
    #: On a `hub:` channel, the machine that sent it.
    host: NotRequired[str]
    at: str


class RecentSignalsResult(TypedDict):
    """The newest comes first."""

    signals: list[RecentSignal]
    labels: SessionLabels
    incomplete: NotRequired[str]


@declare("recent_signals", kw_only=True)
class RecentSignals(LocalOrHub[RecentSignalsResult]):
    """The latest signals of all channels, the hub's included. With ``hub``, only those."""

    limit: Annotated[int, About("At most so many.", 1, 100)] = 12
