"""The sessions that `ps` lists by their transcripts alone, since their processes are unseen."""

import math
import time
from collections.abc import Collection
from heapq import nlargest
from typing import NamedTuple

from watchd.providers.base import Provider
from watchd.providers.presence import Activity
from watchd.watch.state import SessionState

#: A turn that has been silent for longer was more likely killed than is still at work.
RECENT_SECONDS = 15 * 60.0
WARNING = "its transcript is in mid-turn, but its process cannot be seen, so it may have ended"
_MOST_SESSIONS = 100  # A home that was just copied has thousands of new files.
_SETTLED_SECONDS = 1.0
_FEW_SESSIONS = 500
_SECONDS_PER_SESSION = 0.001


class _Scan(NamedTuple):
    at: float
    sessions: Collection[str]
    #: When each of the recent ones was written.
    recent: dict[str, float]
    #: Those of them that were not in mid-turn as they were then.
    ruled_out: set[str]


class Candidates:
    """The sessions that were written to lately, and so may be in mid-turn or have just ended.

    It blocks. Asking costs a ``stat`` for each. So among thousands, the old ones are asked only
    every few seconds, and one that is resumed shows that much later.
    """

    def __init__(self) -> None:
        self._scans: dict[Provider, _Scan] = {}

    def of(self, provider: Provider, as_of: float) -> set[str]:
        files, last = provider.files, self._scans.get(provider, _Scan(-math.inf, (), {}, set()))
        rest = len(files) * _SECONDS_PER_SESSION if len(files) > _FEW_SESSIONS else 0.0
        asked: Collection[str] = files
        if as_of < last.at + rest:
            new = () if last.sessions is files else files.keys() - last.sessions
            asked, as_of = {*new, *last.recent}, last.at
        latest = nlargest(_MOST_SESSIONS, ((provider.written_at(each), each) for each in asked))
        recent = {each: at for at, each in latest if at >= time.time() - RECENT_SECONDS}
        ruled_out = {each for each in last.ruled_out if recent.get(each) == last.recent[each]}
        self._scans[provider] = _Scan(as_of, files, recent, ruled_out)
        return recent.keys() - ruled_out

    def rule_out(self, provider: Provider, session_id: str) -> None:
        """Leaves a candidate out until it is written to again."""
        scan = self._scans[provider]
        # A file's time is coarse, so one that has only just been written may change unnoticed.
        if scan.recent.get(session_id, math.inf) < time.time() - _SETTLED_SECONDS:
            scan.ruled_out.add(session_id)


def is_unseen_in_mid_turn(state: SessionState) -> bool:
    turn = state.turns.running
    if turn is None or state.activity is not Activity.UNKNOWN or state.turns.moved_to:
        return False
    # A file that was copied or restored is new, and its turn is not.
    is_recent = state.now - (turn.last_entry_at or state.written_at) < RECENT_SECONDS
    return is_recent and not (state.inferred_end and state.inferred_end.due_in <= 0)
