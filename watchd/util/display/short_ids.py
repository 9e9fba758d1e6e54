"""Ids as lists show them. Some begin with the time, so no fixed length would do."""

from bisect import bisect_left
from collections.abc import Collection, Iterable

from watchd.util.text import shared_start

#: So many characters of an id name its session.
MIN_PREFIX = 6
_SHORTEST = 8


def short_ids(wanted: Collection[str], everyone: Iterable[str]) -> dict[str, str]:
    """Each wanted id, cut as far as it stays unique."""
    prefixes = {each[:_SHORTEST] for each in wanted}
    neighbours = sorted({*wanted, *(other for other in everyone if other[:_SHORTEST] in prefixes)})
    return {each: _shorten(each, neighbours) for each in wanted}


def _shorten(session_id: str, in_order: list[str]) -> str:
    at = bisect_left(in_order, session_id)
    neighbours = in_order[max(0, at - 1) : at] + in_order[at + 1 : at + 2]  # They share the most.
    shared = (shared_start(session_id, neighbour) for neighbour in neighbours)
    kind, dash, _ = session_id[:_SHORTEST].rpartition("-")  # Such as a subagent's label.
    return session_id[: max(len(kind + dash) + _SHORTEST, max(shared, default=0) + 1)]
