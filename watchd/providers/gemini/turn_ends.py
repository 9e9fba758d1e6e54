"""For how long Gemini stays busy after a turn's last reply.

It takes a queued prompt only once its hooks have run and it has drawn the screen, and until then
nothing shows that there is one. So a prompt that it takes before it has come to rest was queued.
Our `AfterAgent` hook watches for that rest, so that it is known with no waiter too.
"""

import time
from collections.abc import Iterator

from watchd.providers.kit.presence_records.record import PresenceRecord
from watchd.settings.approvals import GEMINI_HOOK
from watchd.system import processes

#: The key in a record's ``extra``: for each turn, from its hooks' start until the rest.
BUSY_SPANS = "busy_spans"
#: The hook gives up after this long. Until it sees the rest, its span has that length.
LONGEST_SECONDS = 600.0
#: Gemini sets it for hooks, and for no other child.
_HOOK_VARIABLE = "GEMINI_SESSION_ID"
_LOOK_SECONDS = 0.05
_QUIET_LOOKS = 20  # Looks are counted, since on a busy machine this process is held up too.

Span = tuple[float, float]


def spans_in(record: PresenceRecord) -> Iterator[Span]:
    spans = record.extra.get(BUSY_SPANS)
    for each in spans if isinstance(spans, list) else ():
        match each:
            case [float(start), float(end)]:
                yield start, end


def runs_users_hook(pid: int, session_id: str) -> bool:
    return any(
        processes.variable_of(child, _HOOK_VARIABLE) == session_id
        and f" {GEMINI_HOOK} " not in " ".join(processes.command_line(child))
        for child in processes.children_of(pid)
    )


def await_rest(pid: int, session_id: str, deadline: float) -> None:
    """Returns once the process has slept for a second with no hook running, or has ended."""
    quiet_looks = 0
    while quiet_looks < _QUIET_LOOKS and time.time() < deadline:
        if (status := processes.status(pid)) is None or status.zombie:
            return
        is_busy = status.runnable or status.suspended or runs_users_hook(pid, session_id)
        quiet_looks = 0 if is_busy else quiet_looks + 1
        time.sleep(_LOOK_SECONDS)
