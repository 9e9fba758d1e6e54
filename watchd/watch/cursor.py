"""A watch with a position in each target, and the text that stands for it.

The format lasts for ever (specs/cursor.md): fields are only added, at the end, with empty
defaults.
"""

import base64
import math
import os
import re
from contextlib import suppress
from typing import TYPE_CHECKING, Literal, Self
from uuid import UUID
from zlib import crc32

import msgspec
from msgspec import Struct

from watchd.errors import CursorInvalid, WatchError, quoted
from watchd.model import STATE_CONDITIONS, Condition, EventKind
from watchd.store.state import StateStore
from watchd.util.digest import digest
from watchd.util.result_size import wants_short_cursors

PREFIX = "cw1_"
HUB_PREFIX = "hub:"
MAX_CHARACTERS = 200
MAX_EVENTS = 50  # Between one cursor and the next.
_LONG_FORM_CHARACTERS = 1 << 20
_WHOLE, _HANDLE = b"\x01", b"\x02"
_BITS: dict[str, int] = {condition: 1 << index for index, condition in enumerate(Condition)}


class _WithCauses(Struct, frozen=True):
    """Access to ``causes``. A state fires again only when its cause has changed."""

    if TYPE_CHECKING:

        @property
        def causes(self) -> dict[int, bytes]: ...

    def cause(self, condition: Condition | EventKind) -> bytes | None:
        return self.causes.get(_BITS[condition])

    def with_cause(self, condition: Condition | EventKind, cause: bytes | None) -> Self:
        causes = {**self.causes, _BITS[condition]: cause}
        return msgspec.structs.replace(self, causes={k: v for k, v in causes.items() if v})


class Process(Struct, frozen=True, array_like=True):
    """A process, told apart from a later one with the same id."""

    pid: int
    #: A time by which it had started, in whole seconds. A later process may get the same id.
    started_by: int
    #: The pid namespace in which ``pid`` means this process.
    namespace: int = 0
    #: When it was first seen to have ended, with all its descendants.
    ended_at: float = 0.0
    #: The processes that write its session. Where they are known, their end is what counts.
    writers: "tuple[Process, ...]" = ()


class Work(Struct, frozen=True, array_like=True):
    """Where a watch on `done` stands in one session."""

    #: When the open work began. With none open, the time from which the next is awaited.
    since: float = 0.0
    is_open: bool = False
    #: The process that was last seen to hold the session.
    holder: Process | None = None
    #: `gone` does not fire before this time.
    gone_from: int = 0
    #: For 30 s or more, only commands and timers of the open work have been left.
    background_due: bool = False
    #: `background` has fired for the open work, or was true at arming.
    background_reported: bool = False
    #: The packed ids of the sessions in which the open work ran before it moved here.
    moved_from: tuple[bytes, ...] = ()


#: The ``Work.gone_from`` that keeps `gone` from firing until a process is seen to hold the session.
NEVER = (1 << 32) - 1


class SessionTarget(_WithCauses, frozen=True, array_like=True, tag=1):
    """A position in a session on this machine."""

    provider: str
    packed_id: bytes
    position: bytes = b""
    #: How many entries of the record after ``position`` are already consumed.
    skip: int = 0
    #: The token of a turn end that was reported before the transcript showed it.
    ended: bytes = b""
    #: The token of each state's last reported cause.
    causes: dict[int, bytes] = {}
    #: The transcript's deletion has been reported.
    lost: bool = False
    #: Where the session lies, if that is no folder that ccwatch remembers.
    place: bytes = b""
    work: Work | None = None
    #: The process by which the session was named.
    process: Process | None = None
    #: The session has had no transcript so far, so the lack of one is no gap.
    unwritten: bool = False
    #: A token for each state that was true at arming, while it lasts.
    already: tuple[bytes, ...] = ()
    #: The packed id of the session from which the watch came here, until an event has named it.
    predecessor: bytes = b""
    #: The id of a message. Only the work that takes it is waited for.
    message: str = ""
    #: The position has been moved to the turn that took that message.
    message_taken: bool = False

    @property
    def name(self) -> str:
        return unpack_id(self.packed_id)


class ChannelTarget(Struct, frozen=True, array_like=True, tag=2):
    """A position in a channel on this machine: after the signal with that number."""

    name: str
    #: The store's identity; empty if there was no store yet.
    store: bytes = b""
    after: int = 0
    #: The token of the signal numbered ``after``. A restored store lacks it or has another.
    last: bytes = b""


class ExpectedTarget(Struct, frozen=True, array_like=True, tag=3):
    """A session that has no transcript yet, or whose id is not known."""

    kind: Literal["id", "pid", "cwd"]
    #: The id, or the directory.
    value: bytes
    since: float = 0.0
    pid: int = 0
    #: For a process that had not just started: work that ended before this time does not count.
    armed_at: float = 0.0
    #: The session is to be read from its start.
    from_start: bool = False
    #: The token of the dialog that was last reported.
    dialog: bytes = b""
    #: The process has ended without a session, and that has been reported.
    gone: bool = False

    @property
    def name(self) -> str:
        value = os.fsdecode(self.value)
        return {"id": value, "pid": f"pid:{self.pid}", "cwd": f"cwd:{value}"}[self.kind]


class HubTarget(_WithCauses, frozen=True, array_like=True, tag=4):
    """A session on another machine, or a channel that every machine sees."""

    #: ``ID@HOST``, or the channel's name.
    name: str
    #: The database's identity, and the stream's number there; 0 if it had none yet.
    store: bytes = b""
    stream: int = 0
    #: Negative after a gap, until the session's machine has said where its present end is.
    after: int = 0
    causes: dict[int, bytes] = {}
    #: When the watch came to the session, on its machine's clock. Earlier moves are not followed.
    since: float = 0.0
    #: After a move, events from before this time are passed over.
    skips_before: float = 0.0
    #: As in ``Work``. The time is on the database's clock.
    gone_from: int = 0
    background_reported: bool = False
    #: The token of a `done` that was still to be sent for work that had ended at arming.
    ended: bytes = b""
    #: As in ``SessionTarget``.
    already: tuple[bytes, ...] = ()
    predecessor: bytes = b""

    @property
    def session_id(self) -> str:
        return self.name.rpartition("@")[0]

    @property
    def host(self) -> str:
        return self.name.rpartition("@")[2]


class AnswerTarget(_WithCauses, frozen=True, array_like=True, tag=5):
    """The answer to a question that the watch's owner has asked."""

    #: The question's message id.
    name: str
    causes: dict[int, bytes] = {}


Target = SessionTarget | ChannelTarget | ExpectedTarget | HubTarget | AnswerTarget


def is_channel(target: Target) -> bool:
    if isinstance(target, HubTarget):
        return target.name.startswith(HUB_PREFIX)
    return isinstance(target, ChannelTarget)


class PageProgress(Struct, frozen=True, array_like=True):
    """How far a result that comes in pages has been handed over."""

    #: The token of the events that were handed over, in whole or in part.
    check: bytes
    events: int
    #: How much of the next event's text has been handed over too.
    characters: int
    full: bool


class Watch(Struct, frozen=True, array_like=True):
    """Conditions on some targets, with a position in each. A cursor is one of these as text."""

    #: Random, and the same in every cursor that descends from one arming.
    id: bytes
    conditions: int
    targets: tuple[Target, ...]
    all: bool = False
    phrase: str = ""
    stalled: float = 0.0
    ignore_background: bool = False
    fail_fast: bool = False
    #: Under ``fail_fast``, the tokens of the failures that have made the wait return.
    failures: tuple[bytes, ...] = ()
    #: The tokens of the sessions that its targets were before they moved on.
    former: tuple[bytes, ...] = ()
    paging: PageProgress | None = None
    #: The tokens of the open questions that have made the wait return.
    questions: tuple[bytes, ...] = ()

    def is_meant_by(self, names: set[str]) -> bool:
        """Whether those are its sessions, as they are called now or were before."""
        watched = {each.name for each in self.targets if not is_channel(each)}
        are_known = all(name in watched or self.had(name) for name in names)
        return are_known and len(names) >= len(watched)

    def had(self, name: str) -> bool:
        """Whether a target was that session before it moved on."""
        return token(name.partition("@")[0]) in self.former

    def after(self, before: "Watch") -> "Watch":
        """This watch, noting each session that a target has left since ``before``."""
        pairs = zip(before.targets, self.targets, strict=True)
        left = (old.name for old, new in pairs if old.name != new.name)
        former = tuple(dict.fromkeys([*self.former, *(token(x.partition("@")[0]) for x in left)]))
        return msgspec.structs.replace(self, former=former)

    def wants(self, condition: Condition) -> bool:
        return bool(self.conditions & _BITS[condition])

    @property
    def wants_blocked(self) -> bool:
        return self.wants(Condition.BLOCKED) or self.wants(Condition.DONE)

    @property
    def needs_jobs(self) -> bool:
        return any(map(self.wants, (*STATE_CONDITIONS, Condition.DONE)))

    @property
    def until(self) -> list[Condition]:
        return [condition for condition in Condition if self.wants(condition)]


def bits_of(conditions: set[Condition]) -> int:
    return sum(_BITS[condition] for condition in conditions)


def pack_id(session_id: str) -> bytes:
    with suppress(ValueError):
        if str(uuid := UUID(session_id)) == session_id:
            return b"\0" + uuid.bytes
    return os.fsencode(session_id)


def unpack_id(packed: bytes) -> str:
    return str(UUID(bytes=packed[1:])) if packed[:1] == b"\0" else os.fsdecode(packed)


def token(*parts: object) -> bytes:
    """A short hash. A cursor holds these where it only has to recognise a value again."""
    return digest(*parts, size=5)


class Cursors:
    """Turns watches into cursors and back. A long one is stored, and its cursor is a handle."""

    def __init__(self, store: StateStore) -> None:
        self._store = store

    async def write(self, watch: Watch, after: str | None = None) -> str:
        """``after`` is the cursor that was read. Whoever gave a handle gets a handle."""
        wants_short = wants_short_cursors() or (after and _unseal(after)[:1] == _HANDLE)
        packed = msgspec.msgpack.encode(_trim(watch))
        is_long = len(text := _seal(_WHOLE + packed)) > MAX_CHARACTERS
        if is_long or (wants_short and _gains_by_a_handle(watch)):
            handle = digest(text, size=14)
            with suppress(WatchError):  # The long form serves where nothing can be stored.
                await self._store.put_handle(handle, packed)
                return _seal(_HANDLE + handle)
        return text

    async def keep_until(self, text: str, at: float) -> None:
        """Have a handle's stored copy last as if it were used at that time."""
        content = _unseal(text.strip())
        if content[:1] == _HANDLE:
            await self._store.keep_handle(content[1:], at)

    async def read(self, text: str) -> Watch | None:
        """None for a handle whose stored copy has expired."""
        content = _unseal(text.strip())
        form, packed = content[:1], content[1:]
        if form == _HANDLE:
            if not (stored := await self._store.handle(packed)):
                return None
            if stored[1]:
                with suppress(WatchError):
                    await self._store.put_handle(packed, stored[0])
            form, packed = _WHOLE, stored[0]
        with suppress(ValueError):
            if form == _WHOLE and _is_sound(watch := msgspec.msgpack.decode(packed, type=Watch)):
                return watch
        raise CursorInvalid("This cursor comes from a newer ccwatch. Upgrade, or arm a new one.")


def _gains_by_a_handle(watch: Watch) -> bool:
    if len(watch.targets) == 1 and is_channel(watch.targets[0]):
        return False  # It is short, and a write to disk would delay every signal.
    # A cursor on the hub alone works on any machine, and its handle would not.
    return not all(isinstance(target, HubTarget) for target in watch.targets)


def _is_sound(watch: Watch) -> bool:
    """Whether ccwatch could have written it. A checksum is easily forged. May raise ValueError."""

    def fits(target: Target) -> bool:
        if isinstance(target, SessionTarget):
            work = target.work or Work()
            ids = target.packed_id, target.predecessor, *work.moved_from
            names = os.fsencode("".join(map(unpack_id, ids))) + target.place
            in_range = target.skip >= 0 and 0 <= work.since < 1 << 38
            writers = target.process.writers if target.process else ()
            processes = filter(None, (target.process, work.holder, *writers))
            return in_range and b"\0" not in names and all(0 < x.pid < 1 << 31 for x in processes)
        if isinstance(target, ExpectedTarget):
            in_range = 0 <= target.since < 1 << 37 and 0 <= target.pid < 1 << 31
            return in_range and 0 <= target.armed_at < 1 << 37 and b"\0" not in target.value
        if isinstance(target, HubTarget):
            unpack_id(target.predecessor)
            times = target.since, target.skips_before, target.gone_from
            return abs(target.after) < 1 << 63 and all(0 <= x < 1 << 38 for x in times)
        return isinstance(target, AnswerTarget) or abs(target.after) < 1 << 63

    return bool(watch.targets) and 0 <= watch.stalled < math.inf and all(map(fits, watch.targets))


def _trim(value: object) -> object:
    """The value as arrays without their trailing defaults, which keeps cursors short."""
    if isinstance(value, tuple):
        return [_trim(each) for each in value]
    if not isinstance(value, Struct):
        return value
    items = list(msgspec.structs.astuple(value))
    optional = len(value.__struct_defaults__)
    while optional and not items[-1]:  # Every default is empty.
        optional, items = optional - 1, items[:-1]
    tag = value.__struct_config__.tag
    return [*([] if tag is None else [tag]), *map(_trim, items)]


def _seal(content: bytes) -> str:
    sealed = content + crc32(content).to_bytes(4)
    return PREFIX + base64.urlsafe_b64encode(sealed).decode().rstrip("=")


def _unseal(text: str) -> bytes:
    if len(text) <= _LONG_FORM_CHARACTERS and re.fullmatch(rf"{PREFIX}[A-Za-z0-9_-]+", text):
        with suppress(ValueError):
            content = base64.urlsafe_b64decode(text.removeprefix(PREFIX) + "===")[:-4]
            if content and _seal(content) == text:
                return content
    if PREFIX not in text:
        raise CursorInvalid(
            f"{quoted(text, 40)} is neither a watch's name nor a cursor, which begins with "
            f"`{PREFIX}`. `ccwatch wait list` shows your watches, and `ccwatch wait arm` makes "
            "one. To wait on a session, use `ccwatch wait on SESSION`."
        )
    raise CursorInvalid(
        f"{quoted(text, 40)} is not a whole cursor. Copy it again exactly, from `{PREFIX}` to its "
        "end. `ccwatch wait list` shows your open watches, and `ccwatch wait arm` makes a new one."
    )
