"""Whether the results of a watch show that the work that it waited for is over. No I/O."""

from collections.abc import Mapping

from watchd.api.events import EventInfo, TargetInfo
from watchd.api.waits import WaitResult
from watchd.model import END_CONDITIONS, Condition, EventKind, State
from watchd.watch.cursor import Watch, is_channel

_FINAL = END_CONDITIONS | {Condition.EXIT, Condition.PHRASE, Condition.SIGNAL}
_AT_REST = (State.IDLE, State.EXITED)


def can_be_over(watch: Watch) -> bool:
    """Whether the watch waits for an end of work. Channels, messages and stalls have none."""
    has_session = not all(map(is_channel, watch.targets))
    return has_session and any(map(watch.wants, _FINAL - {Condition.SIGNAL}))


class Completion:
    """Whether a watch is over, judged from the results that follow one cursor, in order."""

    def __init__(self, watch: Watch) -> None:
        self._watch = watch
        self._ended: set[tuple[object, ...]] = set()
        self._sessions: list[TargetInfo] = []
        #: The sessions that have had no end.
        self._others: list[TargetInfo] = []

    def add(self, result: WaitResult) -> None:
        self._ended.update(_key(event) for event in result["events"] if is_final(event))
        self._sessions = [status for status in result["targets"] if "channel" not in status]
        self._others = [status for status in self._sessions if _key(status) not in self._ended]

    @property
    def has_all_ended(self) -> bool:
        """Whether the results have an end for every target. That stays true of the cursor."""
        if self._watch.all:
            return len(self._ended) >= len(self._watch.targets)
        return bool(self._sessions) and not self._others

    @property
    def is_over(self) -> bool:
        """As ``has_all_ended``. Without `all`, one end will do if no other session works."""
        if self._watch.all or len(self._others) == len(self._sessions):
            return self.has_all_ended
        return all(status["state"] in _AT_REST for status in self._others)

    @property
    def is_unheard(self) -> bool:
        """Whether a session is on another machine, and the hub or that machine is away."""
        return any("host" in each and each["state"] == State.UNKNOWN for each in self._sessions)


def is_final(event: EventInfo) -> bool:
    goes_on = event["kind"] in (EventKind.BLOCKED, EventKind.BACKGROUND)
    return not goes_on and not _FINAL.isdisjoint(event.get("matched", [event["kind"]]))


def _key(fields: Mapping[str, object]) -> tuple[object, ...]:
    """What a target's entry and its events have in common."""
    if "channel" in fields:
        return (fields["channel"],)
    name = fields.get("session_id") or fields.get("expecting") or f"pid:{fields.get('pid')}"
    return name, fields.get("host")
