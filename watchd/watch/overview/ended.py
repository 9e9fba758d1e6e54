"""The sessions whose processes have ended lately, and how their work came out."""

import time
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field, replace

import msgspec

from watchd.api.live import LiveSession
from watchd.discovery.registry import SessionRef
from watchd.model import Outcome, TurnEnd
from watchd.providers.base import Provider
from watchd.watch.overview.mid_turn import RECENT_SECONDS
from watchd.watch.shared_reader import SessionObserver
from watchd.watch.state import SessionState
from watchd.watch.work.rules import PauseFacts, Verdict, judge

MOST_SHOWN = 20


@dataclass
class Ended:
    """A session that no process works on any longer."""

    observer: SessionObserver
    #: Its transcript's position when this was noted.
    position: bytes
    end: TurnEnd
    #: Its last sign of life.
    at: float
    kept_until: float
    #: Its row with and without masking, once that has been made.
    rows: dict[bool, LiveSession] = field(default_factory=dict)


class EndedSessions:
    """Keeps each for ``RECENT_SECONDS``."""

    def __init__(self) -> None:
        self._kept: dict[SessionRef, Ended] = {}

    def note(self, observer: SessionObserver, seen_at: float | None) -> None:
        """``seen_at`` is when it was last known to be live, if its transcript does not tell."""
        session, position = observer.session, observer.reader.position
        if (known := self._kept.pop(session, None)) and known.position == position:
            self._kept[session] = known
            return
        state = replace(observer.state, is_final=True)
        at = last_sign_of_life(state, seen_at)
        # One that was listed as live must not vanish, however long ago that was.
        kept_until = (state.now if seen_at else at) + RECENT_SECONDS
        # A subagent's parent tells of its work, and a conversation that has moved goes on.
        if kept_until < state.now or state.turns.moved_to or observer.reader.details.parent_id:
            return
        if end := final_end(state):
            self._kept[session] = Ended(observer, position, end, at, kept_until)

    def forget(self, sessions: Iterable[SessionRef]) -> None:
        for session in sessions:
            self._kept.pop(session, None)

    def latest(self, providers: Collection[Provider]) -> tuple[list[Ended], int]:
        """Those to show, and how many more there are. Ones that completed are left out first."""
        now = time.time()
        self._kept = {x: ended for x, ended in self._kept.items() if ended.kept_until > now}
        own = [
            ended
            for (provider, session_id), ended in self._kept.items()
            if provider in providers and session_id in provider.files
        ]
        own.sort(key=lambda each: (each.end.outcome is Outcome.COMPLETED, -each.at))
        return sorted(own[:MOST_SHOWN], key=lambda each: -each.at), len(own[MOST_SHOWN:])


def last_sign_of_life(state: SessionState, seen_at: float | None) -> float:
    """A file that was copied or restored is new, and its records are not."""
    return max(state.turns.latest_at or state.written_at, seen_at or 0.0)


def final_end(state: SessionState) -> TurnEnd | None:
    """As for `done`, a turn that completed is interrupted if the rest of its work never did."""
    if not (end := state.last_end) or end.outcome is not Outcome.COMPLETED:
        return end
    if state.present_pause is None:
        return end
    pause = state.present_pause.pause
    # A terminal's command or timer may have been meant to run until the terminal was closed.
    jobs, lost = (
        tuple(job for job in each if pause.headless or not job.may_never_end)
        for each in (pause.jobs, pause.lost)
    )
    if judge(PauseFacts(pause, jobs, lost, is_long=False, more_comes=False)) is Verdict.CUT_SHORT:
        return msgspec.structs.replace(end, outcome=Outcome.INTERRUPTED, text="")
    return end
