"""The reports that Gemini writes to the temporary folder when a request fails.

A headless run that fails after a call adds nothing to its transcript. Only the report tells it
from a killed one. It names no session, but holds the request, with the ids of the calls.
"""

import os
import re
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

from watchd.model import Failure
from watchd.providers.gemini import records
from watchd.providers.kit.file_provider import json_in
from watchd.providers.kit.json_fields import objects_at, string_at
from watchd.providers.kit.turn_failure import failure_from
from watchd.providers.turns import Turn
from watchd.util.stat_key import StatKey, key_at, stat_key

_PREFIX = "gemini-client-error-Turn.run-sendMessageStream-"
_STATUS = re.compile(r'"code\\*": ?([45][0-9]{2})\b')
_FILE_TIME_SECONDS = 2.0  # The coarsest that a file system's times are.


class _Report(NamedTuple):
    #: The calls whose results the failed request was to deliver.
    call_ids: frozenset[str]
    failure: Failure


def failure_in(message: str, at: float | None) -> Failure:
    """From the API's error, as a report or a transcript quotes it."""
    status = _STATUS.search(message)
    return failure_from(message, None, status and int(status[1]), at)


def failure_of(turn: Turn, folder: str) -> Failure | None:
    """Why the request that followed the turn's last call failed, if a report says that it did."""
    if not turn.worked or turn.pending or turn.final or not (key := key_at(folder)):
        return None
    since = (turn.last_entry_at or 0.0) - _FILE_TIME_SECONDS
    for path in _known_paths(folder, key) if key.is_settled else _paths_in(folder):
        with suppress(OSError):
            status = os.lstat(path)
            # Other users can write to the folder too.
            if status.st_uid == os.getuid() and status.st_mtime >= since:
                report = _report_in(path, stat_key(status))
                if turn.last_entry_id in report.call_ids:
                    return report.failure
    return None


def _paths_in(folder: str) -> list[str]:
    try:
        return [os.path.join(folder, x) for x in os.listdir(folder) if x.startswith(_PREFIX)]
    except OSError:
        return []


@lru_cache(maxsize=16)
def _known_paths(folder: str, _: StatKey) -> list[str]:
    return _paths_in(folder)


@lru_cache(maxsize=1024)
def _report_in(path: str, key: StatKey) -> _Report:
    report = json_in(path)
    sent = objects_at(report, "context")[-1:]
    ids = (string_at(x, "id") for each in sent for x in records.responses_in(each, "parts"))
    failure = failure_in(string_at(report, "error", "message"), key.written_ns / 1e9)
    return _Report(frozenset(ids), failure)
