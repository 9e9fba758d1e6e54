"""What all requests have in common."""

import os
import time
from collections.abc import Callable, Sequence
from dataclasses import FrozenInstanceError, dataclass, field, fields
from typing import (
    Annotated,
    Any,
    ClassVar,
    Generic,
    NamedTuple,
    TypedDict,
    TypeVar,
    dataclass_transform,
)

R = TypeVar("R", covariant=True)
T = TypeVar("T")


@dataclass_transform(frozen_default=True, eq_default=False, field_specifiers=(field,))
def declare(operation: str = "", *, kw_only: bool = False) -> Callable[[type[T]], type[T]]:
    """Makes a request class a dataclass. One with no ``operation`` is only a base for others.

    Every command pays for compiling a dataclass's methods. So only ``__init__`` is generated, and
    only for an operation, and ``Request.__setattr__`` freezes them all.
    """

    def make_dataclass(kind: Any) -> Any:
        kind.operation = operation
        return dataclass(init=bool(operation), kw_only=kw_only, eq=False, repr=False)(kind)

    return make_dataclass


class About(NamedTuple):
    """A field's description and limits. A field without one is for ccwatch's own faces."""

    text: str
    minimum: float | None = None
    maximum: float | None = None


MAX_COUNT = 1_000_000
MAX_LIMIT = 1000

#: Seconds, or a text such as ``500ms`` or ``1h30m``.
Duration = str | float
Offset = Annotated[int, About("The next_offset of the last result.", 0, MAX_COUNT)]


@declare(kw_only=True)
class Request(Generic[R]):
    """One call of an operation whose result is ``R``."""

    #: The operation's name: that of its command, its client method and its handler.
    operation: ClassVar[str]
    #: The result's fields that the final masking skips, because they were masked as they were cut.
    masked_earlier: ClassVar[frozenset[str]] = frozenset()
    #: The call mostly sleeps, so it does not count against a client's running calls.
    is_long: ClassVar[bool] = False
    #: It fails without the daemon, so a client that has given up on one tries again.
    needs_daemon: ClassVar[bool] = False
    #: It needs the caller's own environment and rights, so it never goes to the daemon.
    runs_in_caller: ClassVar[bool] = False

    reveal: Annotated[bool, About("Do not mask secrets.")] = False
    #: The result must fit in 32 KiB, or in what the caller's agent keeps of a tool's output.
    bounded: bool = False
    #: A model has to copy the result's cursors, so handles stand for all but the shortest.
    short_cursors: bool = False

    def __setattr__(self, name: str, value: object) -> None:
        if name in vars(self):
            raise FrozenInstanceError(f"cannot assign to field {name!r}")
        vars(self)[name] = value

    @property
    def has_small_result(self) -> bool:
        """If so, masking it in a thread would only add delay."""
        return False

    @property
    def is_for_hub(self) -> bool:
        """Whether the hub answers it, and not this machine."""
        return False

    def session_names(self) -> Sequence[str]:
        """The sessions that it names. The client looks at each ``pid:N`` before that can end."""
        name = getattr(self, "session", None)
        return [name] if isinstance(name, str) else []

    def follow_up(self, result: Any) -> "Request[Any] | None":
        """A request that the client makes next, and whose result it adds to this one's."""
        return None

    def as_params(self) -> dict[str, object]:
        """The fields that differ from their defaults, as JSON."""
        params: dict[str, object] = {}
        for each in fields(self):
            value = getattr(self, each.name)
            if isinstance(value, Request):
                value = value.as_params()
            elif isinstance(value, str) and each.default == ():
                value = [value]  # To a type checker, one name passes for a sequence of names.
            if value != each.default:
                params[each.name] = value
        return params


@declare(kw_only=True)
class LocalOrHub(Request[R]):
    """A request that the hub can answer in place of this machine."""

    hub: Annotated[
        bool, About("Every machine's sessions, prose only. Name one as session_id@host.")
    ] = False

    @property
    def is_for_hub(self) -> bool:
        return self.hub


@declare(kw_only=True)
class Attempted(Request[R]):
    """A request that writes, and acts once even if a client repeats it to another daemon."""

    #: A random name, by which a repeat finds what the first try stored.
    attempt: str = field(default_factory=lambda: os.urandom(16).hex())


class TimeLimit(TypedDict):
    """The fields of a ``Timed`` request."""

    deadline: float | None
    max_seconds: float | None


def time_limit(seconds: float | None, since: float | None = None) -> TimeLimit:
    """A timeout that counts from ``since``, or from now. None waits for ever."""
    deadline = None if seconds is None else (since or time.time()) + seconds
    return {"deadline": deadline, "max_seconds": seconds}


@declare(kw_only=True)
class Timed(Request[R]):
    """A request that blocks until it has an answer, or its time is up."""

    is_long = True

    #: In seconds since the epoch, so that a repeat waits no longer, and a laptop's sleep counts.
    deadline: float | None = None
    #: The timeout that gave the deadline. It ends the wait if the clock is put back meanwhile.
    max_seconds: float | None = None

    @property
    def limit(self) -> TimeLimit:
        return {"deadline": self.deadline, "max_seconds": self.max_seconds}


class Caveats(TypedDict, total=False):
    """What may be wrong with a result."""

    #: Why something may be missing from it.
    incomplete: str
    warnings: list[str]


class Paged(TypedDict, total=False):
    """A result of which there is more, if it has a ``next_offset``."""

    next_offset: int
