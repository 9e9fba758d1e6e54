"""When Gemini took each prompt, by the `logs.json` of the session's project.

It notes a prompt there at once. The transcript gets it only after the hooks, the choice of a model
and any compaction, which can take minutes.
"""

import os
from collections.abc import Iterable, Mapping
from functools import lru_cache

from watchd.providers.kit.file_provider import json_in
from watchd.providers.kit.json_fields import objects_at, string_at
from watchd.util.stat_key import StatKey, key_at
from watchd.util.times import parse_time


def taken_at(transcripts: Iterable[str], session_id: str) -> tuple[float, ...]:
    """In order. A log that is caught half written is getting a prompt, which may be this one's."""
    for transcript in transcripts:
        path = os.path.join(os.path.dirname(os.path.dirname(transcript)), "logs.json")
        if key := key_at(path):
            if (times := _times_in(path, key)) is not None:
                return times.get(session_id, ())
            return () if key.is_settled else (key.written_ns / 1e9,)
    return ()


@lru_cache(maxsize=16)
def _times_in(path: str, _: StatKey) -> Mapping[str, tuple[float, ...]] | None:
    if not isinstance(entries := json_in(path), list):
        return None
    times: dict[str, list[float]] = {}
    for entry in objects_at(entries):
        is_command = string_at(entry, "message").startswith("/")  # One cannot be queued.
        if not is_command and (at := parse_time(entry.get("timestamp"))):
            times.setdefault(string_at(entry, "sessionId"), []).append(at)
    return {session_id: tuple(sorted(each)) for session_id, each in times.items()}
