"""The values in which a provider says what it sees of a session's process."""

from collections.abc import Mapping
from enum import Enum, auto
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from watchd.model import Failure, Job, ToolCall
from watchd.tail.cues import Cue


class Activity(Enum):
    """What a session's process shows of itself, outside the transcript.

    This is evidence. The ``State`` that users see is worked out from it and from the transcript.
    """

    UNKNOWN = auto()
    #: No process lists it. It is gone only if the version that wrote it lists its processes.
    UNLISTED = auto()
    #: Its process has ended, or has left it.
    GONE = auto()
    #: A live process has it, and does not say what it is doing.
    HELD = auto()
    BUSY = auto()
    #: Between turns, with work going on.
    BACKGROUND = auto()
    IDLE = auto()
    BLOCKED = auto()


class JobEnd(NamedTuple):
    """The end of a background job that the transcript does not record."""

    at: float
    #: Its process died, so it never finished.
    is_lost: bool = False


class Presence(Struct, frozen=True):
    """One observation of a session from outside its transcript. By default, nothing is known."""

    activity: Activity = Activity.UNKNOWN
    #: When the activity began, if the agent says.
    since: float | None = None
    pid: int | None = None
    #: When that process took the session. Nothing that began earlier is still running.
    held_since: float | None = None
    #: What the user has called the session, where the process says so.
    name: str | None = None
    #: What the agent has called it after its first prompt, where the process says so.
    title: str | None = None
    #: That process is a headless run which ends with its work, so its end is the work's end.
    one_shot: bool = False
    #: The process that has ended was such a one. For agents whose transcripts do not say so.
    was_one_shot: bool = False
    #: From when to when such a run has had the session, where its transcript does not show that.
    headless_span: tuple[float, float] | None = None
    #: How long that process may take to start a queued prompt, which it marks only then.
    next_turn_seconds: float = 0.0
    #: When the agent took each prompt, in order, where the transcript gets one only later.
    prompts_taken_at: tuple[float, ...] = ()
    #: From when to when it was still finishing a turn. A prompt that it took then was queued.
    busy_spans: tuple[tuple[float, float], ...] = ()
    #: Why the running turn has failed, where the transcript does not record that.
    failure: Failure | None = None
    #: The jobs that the transcript leaves open, and that other evidence shows to be over.
    ended_jobs: Mapping[str, JobEnd] = {}
    #: The process knows of no job that began before this, so its being idle shows none finished.
    knows_jobs_from: float = 0.0
    #: Jobs that go on, and that only the transcripts of its subagents show.
    other_jobs: tuple[Job, ...] = ()
    #: For BLOCKED: permission, question or dialog.
    reason: str | None = None
    #: For BLOCKED: what is asked, where the process says so.
    asks: str | None = None
    #: For BLOCKED: the call that waits, if it is a subagent's.
    subagent_call: ToolCall | None = None
    #: For BLOCKED: a time that tells this prompt from the next, if one call can make several.
    #: For GONE: the same for exits, if other sessions go on writing in this one's file.
    occasion: float | None = None
    #: For UNKNOWN: the agent last said that it was working, but may have died since.
    claims_work: bool = False
    #: Why the process or its prompts cannot be seen from here.
    hidden_because: str | None = None
    prompts_hidden_because: str | None = None
    #: For GONE: the session in which its process or its conversation goes on.
    successor_id: str | None = None
    #: What to watch for the next change, and how soon to look again if nothing can be watched.
    cues: frozenset[Cue] = frozenset()
    recheck_after: float | None = None

    @property
    def is_live(self) -> bool:
        return self.activity not in (Activity.UNKNOWN, Activity.UNLISTED, Activity.GONE)

    def was_busy_at(self, at: float) -> bool:
        return any(start <= at <= end for start, end in self.busy_spans)

    def with_recheck(self, seconds: float) -> "Presence":
        """To be looked at again after that long, at the latest."""
        return replace(self, recheck_after=min(self.recheck_after or seconds, seconds))


class Holding(NamedTuple):
    """A live process, and a session that it has open."""

    pid: int
    session_id: str


class Claim(NamedTuple):
    """A provider's answer that a caller runs in one of its sessions.

    When one agent runs inside another, both may claim the caller. The nearer one is right.
    """

    #: How many processes lie between the caller and the agent, as far as is known.
    distance: float
    session_id: str
    #: When the agent took the session. Where processes are hidden, the later is the nearer.
    since: float = 0.0
