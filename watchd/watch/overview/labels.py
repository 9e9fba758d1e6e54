"""What sessions are called, whether or not they are live."""

import threading
from collections.abc import Iterable

from watchd.api.live import SessionLabel
from watchd.discovery.registry import SessionRef
from watchd.model import State
from watchd.watch.overview.live import StopCheck, Waits, claimed_sessions, with_waits
from watchd.watch.overview.rows import Rows
from watchd.watch.scope import ProviderScope
from watchd.watch.shared_reader import ObserverCache

_KEPT_READERS = 200


class LocalLabels:
    """Labels sessions as `ps` would. It keeps the readers of those that were last asked for."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._observers, self._rows = ObserverCache(), Rows()
        self._recent: dict[SessionRef, None] = {}

    def of(
        self, session: SessionRef, as_of: float, waits: Waits, is_stopped: StopCheck, *, masks: bool
    ) -> SessionLabel:
        """It blocks."""
        with self._lock:
            self._recent.pop(session, None)
            self._recent[session] = None
            if len(self._recent) > _KEPT_READERS:
                del self._recent[next(iter(self._recent))]
                self._observers.keep_only(self._recent)
            observer = self._observers.look(session, as_of, ask_prompts=True)
            state = with_waits(observer, waits)
            row = self._rows.live(observer, state, masks=masks)
        summary = State.EXITED if is_stopped(session, state) else state.summary
        label: SessionLabel = {"session_id": session.id, "state": summary}
        if "name" in row:
            label["name"] = row["name"]
        if "task" in row:
            label["task"] = row["task"]
        if "parent_id" in row:
            label["parent_id"] = row["parent_id"]
        return label


def find_all(ids: Iterable[str], scope: ProviderScope, as_of: float) -> dict[str, SessionRef]:
    """Those that have a transcript, or that a process claims. It blocks."""
    found = {each: scope.find(each, as_of) for each in ids}
    if not all(found.values()):
        for _, session in scope.ask(lambda provider: claimed_sessions([provider], as_of)):
            if session.id in found:
                found[session.id] = found[session.id] or session
    return {name: session for name, session in found.items() if session}
