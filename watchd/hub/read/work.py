"""The condition `done` on a remote session, and its moves to other sessions, for one waiter."""

from msgspec.structs import replace

from watchd.errors import NotFound, UnsupportedCondition
from watchd.hub.payloads import (
    ActiveState,
    RemoteSession,
    SentEvent,
    SessionMove,
    WorkStatus,
)
from watchd.model import EventKind
from watchd.watch.cursor import NEVER, HubTarget, pack_id, token

#: The kinds of the logged events, of which each work has one.
WORK_ENDS = (EventKind.DONE.value, EventKind.BACKGROUND.value)
OPENING_SECONDS = 10


def too_old_for_done(name: str) -> UnsupportedCondition:
    return UnsupportedCondition(
        f"`done` cannot be told for {name}: its machine runs a ccwatch that is too old. "
        f"Upgrade ccwatch there and restart its daemon, or use `--until turn_end`."
    )


def with_holder(target: HubTarget, status: WorkStatus) -> HubTarget:
    """Once a process has the session, its end is news."""
    return replace(target, gone_from=0) if status.is_held else target


def at_work_end(target: HubTarget, event: SentEvent, status: WorkStatus) -> tuple[HubTarget, bool]:
    """The target after the event, and whether that is news to this waiter."""
    after = replace(target, background_reported=False, ended=b"")
    # `background` gave the answer. That its commands are then left or killed adds nothing.
    adds_nothing = event.kind is EventKind.BACKGROUND or event.is_cut_short
    if token(event.event_id) == target.ended or (target.background_reported and adds_nothing):
        return after, False
    return replace(after, gone_from=NEVER) if event.is_last and not status.is_held else after, True


def due_state(target: HubTarget, work: WorkStatus) -> tuple[ActiveState, HubTarget] | None:
    """`background` or `gone`, unless the waiter has been told, and the target after it."""
    if work.background and not target.background_reported:
        return work.background, replace(target, background_reported=True)
    if target.gone_from != NEVER and (gone := work.closed if target.gone_from else work.gone):
        return gone, replace(target, gone_from=NEVER)
    return None


def with_terminal(target: HubTarget, move: SessionMove) -> HubTarget:
    """The target after the terminal has moved. What a resumed session did before is no news."""
    skips_before = max(move.since, target.since)
    return replace(_in_successor(target, move), since=move.seen_at, skips_before=skips_before)


def with_turn(target: HubTarget, move: SessionMove, now: float) -> HubTarget:
    """The target after a turn has moved. A process is about to open the new transcript."""
    return replace(
        _in_successor(target, move),
        since=target.since,
        skips_before=target.skips_before,
        gone_from=round(now + OPENING_SECONDS),
        background_reported=target.background_reported,
    )


def _in_successor(target: HubTarget, move: SessionMove) -> HubTarget:
    if move.successor_id is None:
        raise NotFound(
            f"{target.name} goes on in a session that {target.host} does not share. Wait for it "
            "on that machine, or have the machine join again with that project in `--only`."
        )
    return HubTarget(
        RemoteSession(move.successor_id, target.host).name,
        target.store,
        predecessor=target.predecessor or pack_id(target.session_id),
    )
