"""The words in which `wait list` and the Live page describe a watch."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple, Self, TypeVar

from ccwatch_cli.views.live_text import headline_of
from watchd.api.events import TargetInfo
from watchd.api.live import ActiveSession, LiveSession, SessionLabels
from watchd.api.watches import WatchInfo

Session = TypeVar("Session", LiveSession, ActiveSession)

NOBODY = "A script or a person"
_WAITS_FOR = " waits for "


class Party(NamedTuple):
    """A session or a channel, as a person knows it."""

    text: str
    #: The id or ``ID@HOST`` of a session that was found.
    address: str | None = None
    host: str | None = None
    state: str | None = None

    @classmethod
    def of(cls, name: str, labels: SessionLabels) -> Self:
        if (label := labels.get(name)) is None:
            return cls(name)
        text = headline_of(label) or label["session_id"]
        address = name if "state" in label else None
        return cls(text, address, label.get("host"), label.get("state"))

    def __str__(self) -> str:
        return f"{self.text} on {self.host}" if self.host else self.text


class WatchText(NamedTuple):
    """It reads: waiter, verb, conditions, preposition, targets."""

    waiter: Party | None
    verb: str
    conditions: str
    preposition: str
    targets: list[Party]
    name: str | None
    status: str
    #: Since when a wait or a wake has been under way, if one is.
    since: str | None
    message: str | None
    deadlock: str | None

    @classmethod
    def of(cls, watch: WatchInfo, labels: SessionLabels) -> Self:
        targets = [_party_of(each, labels) for each in watch["targets"]]
        conditions = " or ".join(_condition(each, watch) for each in watch["until"])
        quoted = None
        if message := watch.get("message"):
            receiver, conditions = message.get("session_id"), "an answer"
            targets = [Party.of(receiver, labels) if receiver else Party("whoever waits on it")]
            text = f": “{message['text']}”" if "text" in message else ""
            quoted = f"Message {message['status']}{text}"
        several = "from all of" if watch.get("all") else "from any of"
        circle = [str(Party.of(each, labels)) for each in watch.get("deadlock", ())]
        return cls(
            Party.of(watch["session_id"], labels) if "session_id" in watch else None,
            _verb_of(watch),
            conditions,
            several if len(targets) > 1 else "from",
            targets,
            watch.get("name"),
            watch["status"],
            watch.get("waiting_since"),
            quoted,
            _circle_text(circle + circle[:1]) or None,
        )


def with_circles_named(sessions: Sequence[Session]) -> list[Session]:
    named = [each.copy() for each in sessions]
    for session in named:
        if session.get("reason") == "deadlock" and "excerpt" in session:
            session["excerpt"] = named_circle(session["excerpt"], sessions)
    return named


def named_circle(excerpt: str, sessions: Iterable[LiveSession]) -> str:
    """A deadlock's excerpt has ids. Each becomes the title of that row, if it is among these."""
    titles = {each["session_id"]: headline_of(each) for each in sessions}
    return _circle_text(titles.get(each) or each for each in excerpt.split(_WAITS_FOR))


def _circle_text(names: Iterable[str]) -> str:
    return _WAITS_FOR.join(f"“{each}”" for each in names)


def _verb_of(watch: WatchInfo) -> str:
    if "wake_id" in watch:
        return "will be woken by"
    if watch["status"] == "over":
        return "watched for"
    return "waits for" if "waiting_since" in watch else "has a watch for"


def _condition(name: str, watch: WatchInfo) -> str:
    return f"the phrase “{watch['phrase']}”" if name == "phrase" else name.replace("_", " ")


def _party_of(target: TargetInfo, labels: SessionLabels) -> Party:
    if "channel" in target:
        return Party(f"#{target['channel']}")
    return Party.of(target.get("session_id") or target["message_id"], labels)
