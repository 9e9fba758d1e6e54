"""Reading a session elsewhere for one waiter, and then the one in which it goes on."""

from collections.abc import Callable

from msgspec.structs import replace

from watchd.errors import NotFound
from watchd.hub.messages import RemoteSession, SessionMove
from watchd.hub.read.work import OPENING_SECONDS
from watchd.watch.cursor import HubTarget, pack_id
from watchd.watch.sources.base import ReadResult, Source

# Transcripts that name each other as their continuation must not keep a wait going round.
_MOST_MOVES = 20


class FollowingHubSource:
    """A source that changes to the successor's stream when its session moves."""

    def __init__(self, target: HubTarget, open_source: Callable[[HubTarget], Source]) -> None:
        self._source, self._open, self._moves = open_source(target), open_source, 0

    def close(self) -> None:
        self._source.close()

    async def read(self, target: HubTarget, as_of: float) -> ReadResult:
        result = await self._source.read(target, as_of)
        moved, result.found = result.found, None
        if isinstance(moved, HubTarget) and self._moves < _MOST_MOVES:
            self._source.close()
            self._source, self._moves = self._open(moved), self._moves + 1
            result = await self._source.read(moved, as_of)
            result.found = moved
        return result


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
