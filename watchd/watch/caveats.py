"""What a watch cannot tell of a session, and what else its owner is warned of. No I/O."""

from collections.abc import Container, Iterator, Mapping

from watchd.errors import UnsupportedCondition
from watchd.model import END_CONDITIONS, Condition, Outcome
from watchd.providers.presence import Activity
from watchd.watch.cursor import Watch
from watchd.watch.state import SessionState

#: Why each of some conditions cannot be told for a session.
Reasons = Mapping[Condition, str] | Mapping[str, str]

_NAMED_IN_WARNING = 3
ALREADY_ENDED = (
    "its last turn has already ended, so this waits for the next one. "
    "For that turn's answer, use `--since prompt`"
)
PROCESS_UNSEEN = "its process cannot be seen, so a kill would go unnoticed. Add `--stalled`"
PROMPTS_UNSEEN = "it does not show when it waits for a person, so `blocked` cannot fire"
NO_WORK = (
    "it has no work under way, so this waits for the next. "
    "For the last answer, use `--since prompt`"
)
ONLY_BACKGROUND = (
    "its turn has ended and only commands or timers are left, so this waits for their end or for "
    "the next work. For the last answer, use `--since prompt`"
)
CLOSED = (
    "it is closed, so this waits until it is resumed. For its last answer, use `--since prompt`"
)
CLOSED_WAITING = (
    "it is closed, so this gives `gone` unless it is opened within 10 s. "
    "For its last answer, use `--since prompt`"
)


def check_reasons(name: str, reasons: Reasons, watch: Watch, *, any_will_do: bool = False) -> None:
    """Refuse a condition that could never fire."""
    wanted = [each for each in watch.until if each is not Condition.SIGNAL]
    lacking = [each for each in wanted if each in reasons]
    if lacking and not (any_will_do and lacking != wanted):
        raise UnsupportedCondition(
            f"`{lacking[0]}` cannot be told for {name}: {reasons[lacking[0]]}."
        )


def blind_spots(state: SessionState, watch: Watch, *, announces_processes: bool) -> Iterator[str]:
    """Warnings about what cannot be seen of this session from here."""
    presence = state.presence
    unseen = [str(each) for each in (Condition.BLOCKED, Condition.EXIT) if watch.wants(each)]
    if watch.wants(Condition.DONE) and announces_processes:
        unseen = list(dict.fromkeys([Condition.BLOCKED, *unseen, Outcome.GONE]))
    may_miss = f"`{'` and `'.join(unseen)}` may not fire, and " if unseen else ""
    if presence.hidden_because or (state.activity is Activity.UNKNOWN and unseen):
        because = presence.hidden_because or "nothing says which process has it"
        yield (
            f"{because}, so {may_miss}a kill would go unnoticed. Set a timeout, or add `--stalled`"
        )
    elif presence.prompts_hidden_because and watch.wants_blocked:
        because = presence.prompts_hidden_because
        yield f"{because}, so `blocked` fires only for questions. Add `--stalled`"


def unseen_in(unsupported: Container[str], watch: Watch) -> Iterator[str]:
    """Warnings about what the agent never shows, where the wait can still work without it."""
    if watch.wants(Condition.STALLED):
        return
    if any(map(watch.wants, END_CONDITIONS)) and Condition.EXIT in unsupported:
        yield PROCESS_UNSEEN
    if watch.wants(Condition.DONE) and Condition.BLOCKED in unsupported:
        yield PROMPTS_UNSEEN


def group_warnings(warned: Mapping[str, list[str]]) -> Iterator[str]:
    """Each warning once, with the sessions that it concerns."""
    for warning, ids in warned.items():
        others = len(ids) - _NAMED_IN_WARNING
        more = f" and {others} more" if others > 0 else ""
        yield f"{', '.join(ids[:_NAMED_IN_WARNING])}{more}: {warning}."
