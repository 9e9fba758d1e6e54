"""Masking every text in a result, so that a field which is added later cannot be forgotten."""

from collections.abc import Container
from functools import lru_cache
from typing import Any

from watchd.masking import mask

#: What a caller hands back to ccwatch, and so must get as it is. None of it is prose.
_EXACT = frozenset(
    """
    cursor channel gap_target pending short_id event_id session_id turn_id signal_id wake_id
    parent_id from_session_id predecessor_id successor_id at since started_at ended_at updated_at
    call_id subagent_id forked_from
    """.split()
)
_SHORT = 200


def mask_fields(value: Any, exact: Container[str] = ()) -> Any:
    """A copy of JSON. Fields named in ``exact`` are left as they are, at any depth."""
    if isinstance(value, str):
        return _mask_short(value) if len(value) <= _SHORT else mask(value)
    if isinstance(value, dict):
        return {
            key: each if key in _EXACT or key in exact else mask_fields(each, exact)
            for key, each in value.items()
        }
    if isinstance(value, list):
        return [mask_fields(each, exact) for each in value]
    if isinstance(value, tuple):
        return tuple(mask_fields(each, exact) for each in value)
    return value


@lru_cache(maxsize=1024)
def _mask_short(text: str) -> str:
    """Cached, because names, folders and states recur in every row."""
    return mask(text)
