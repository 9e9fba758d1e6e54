"""The errors that a user can meet. Each message says what happened and what to do next."""

import errno
from collections.abc import Mapping
from typing import Any, ClassVar


class WatchError(Exception):
    """The base of them all. ``code`` names the kind, and ``details`` has any further fields."""

    code: ClassVar[str]

    def __init__(self, message: str, **details: Any) -> None:
        super().__init__(message)
        self.details = details

    def as_json(self) -> dict[str, Any]:
        return {"error": self.code, "message": str(self), **self.details}

    @staticmethod
    def from_json(fields: Mapping[str, Any]) -> "WatchError":
        kinds = {kind.code: kind for kind in WatchError.__subclasses__()}
        details = {key: value for key, value in fields.items() if key not in ("error", "message")}
        return kinds.get(fields["error"], Unavailable)(fields["message"], **details)


class NotFound(WatchError):
    """Nothing has the name that was given."""

    code = "not_found"


class Ambiguous(WatchError):
    """A name fits several things. ``details`` lists some as `candidates`."""

    code = "ambiguous"


class InvalidArgument(WatchError):
    """The request makes no sense as it is."""

    code = "invalid_argument"


class UnsupportedCondition(WatchError):
    """A target can never meet the condition, or it cannot be seen there."""

    code = "unsupported_condition"


class CursorInvalid(WatchError):
    """The text is no cursor that can be used here."""

    code = "cursor_invalid"


class CursorMismatch(WatchError):
    """What was said beside a cursor differs from what the cursor says."""

    code = "cursor_mismatch"


class IdempotencyConflict(WatchError):
    """A signal's key was used before, with another body."""

    code = "idempotency_conflict"

    @classmethod
    def of_key(cls, key: str | None, channel: str, first_id: str) -> "IdempotencyConflict":
        return cls(
            f"The key {quoted(key)} was already used on {quoted(channel)} with another "
            "body. Send the same body to repeat that signal, or use a new key.",
            signal_id=first_id,
        )


class NotAllowed(WatchError):
    """A setting of the user's forbids it."""

    code = "not_allowed"


class ReadOnly(WatchError):
    """It would write, and nothing can be written from here."""

    code = "read_only"


class Unavailable(WatchError):
    """Something that it needs is missing or has failed."""

    code = "unavailable"

    @classmethod
    def of_fault(cls, error: BaseException, log: object = None) -> "Unavailable":
        """For an exception that nobody expected."""
        if is_shortage(error):
            return Shortage(
                "ccwatch has run out of file descriptors. Nothing was consumed, so try again. "
                "If it fails again, raise `ulimit -n` and run `ccwatch daemon stop`."
            )
        if isinstance(error, ImportError):  # What is imported late may be of another install.
            return cls(
                f"ccwatch cannot load a part of itself: {quoted(error, 200)}. If it was installed "
                "again while it ran, run `ccwatch daemon stop` and try again. If not, reinstall it."
            )
        evidence = f"the end of {log}" if log else "the output under CCWATCH_DEBUG=1"
        return cls(
            f"ccwatch failed with {type(error).__name__}. Nothing was consumed, so try again. "
            f"If it fails again, report it with {evidence}."
        )


class Shortage(Unavailable):
    """ccwatch itself lacks something for the moment."""


def is_shortage(error: BaseException) -> bool:
    """Such an error says nothing of the file or the process that was being looked at."""
    return isinstance(error, OSError) and error.errno in (errno.EMFILE, errno.ENFILE)


def quoted(text: object, limit: int = 120) -> str:
    """A user's text as it may appear in a message: short, with control characters escaped."""
    text = str(text)
    return repr(text if len(text) <= limit else text[:limit] + "…")
