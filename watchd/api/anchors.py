"""Anchors, and recovery after compaction."""

from dataclasses import KW_ONLY
from typing import Annotated, NotRequired, TypedDict

from watchd.api.history import MESSAGE_TEXTS, DocumentInfo, MessageInfo, SessionFilter
from watchd.api.request import About, Attempted, Caveats, Offset, Request, declare
from watchd.api.watches import WatchInfo


class AnchorPhrase(TypedDict):
    """An anchor, and the label that it was made from."""

    anchor: str
    label: str | None


class AnchorNewResult(AnchorPhrase):
    """With no ``session_id``, it names the session in whose transcript it comes to appear."""

    session_id: str | None


@declare("anchor_new")
class AnchorNew(Attempted[AnchorNewResult]):
    """Make a unique phrase by which a session is found again."""

    label: Annotated[str | None, About("A few words on the task.")] = None
    _: KW_ONLY
    session: Annotated[str | None, About("The session to bind it to; by default yours.")] = None


class AnchoredSession(TypedDict):
    """A session that an anchor names, and that has no transcript yet."""

    session_id: str | None
    provider: str | None
    resume_command: NotRequired[str | None]


class AnchorInfo(AnchorNewResult):
    """An anchor with its sessions."""

    created_at: str
    bound: bool
    sessions: list[DocumentInfo | AnchoredSession]
    session_count: int
    sessions_truncated: bool


class AnchorListResult(Caveats):
    """The latest come first."""

    anchors: list[AnchorInfo]
    next_offset: int | None


@declare("anchor_list", kw_only=True)
class AnchorList(SessionFilter[AnchorListResult]):
    """List anchors."""

    limit: Annotated[int, About("How many anchors.", 1, 100)] = 20
    offset: Offset = 0


class OwnWatches(TypedDict):
    """As many of a session's remembered watches as fit, and how many there are."""

    watches: list[WatchInfo]
    watch_count: int


class PastMessages(TypedDict):
    """What a session said before its last compaction."""

    compacted: NotRequired[bool]
    compacted_at: NotRequired[str | None]
    messages: list[MessageInfo]


class RecoverResult(OwnWatches, PastMessages, Caveats):
    """What a session needs to go on after compaction."""

    session_id: str
    provider: str
    project: str | None
    title: str | None
    task: NotRequired[str]
    anchors: list[AnchorPhrase]


@declare("recover")
class Recover(Request[RecoverResult]):
    """After compaction: a session's id, anchors and watches, and what was said before."""

    masked_earlier = MESSAGE_TEXTS

    topic: Annotated[str | None, About("A topic or question; without one, an outline.")] = None
    _: KW_ONLY
    session: Annotated[str | None, About("Whose past; by default yours.")] = None


class ReminderResult(OwnWatches):
    """A session's anchors and watches."""

    anchors: list[str]


@declare("reminder")
class Reminder(Request[ReminderResult]):
    """The hook's one call: the part of `recover` that needs no index, and so little time."""

    session_id: str
