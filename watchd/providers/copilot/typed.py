"""Whether a prompt may be queued, by what has been typed into Copilot's terminals.

The transcript gets a queued prompt only as its turn starts. The history of typed lines gets it at
once, but that is one list for all terminals, with no session and no time.
"""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice, takewhile

from watchd.providers.kit.decoding import dig
from watchd.providers.kit.file_provider import json_in, newest_write
from watchd.providers.kit.json_fields import string_at
from watchd.tail.backwards import lines_from_end
from watchd.tail.records import object_in
from watchd.util.times import parse_time
from watchd.util.wire import Json

_HISTORY = "command-history-state.json"
_LOOKED_AT = 20  # How many of the newest lines, and of each other session's prompts.
_OWN_WRITE_SECONDS = 1.0  # A prompt is in the history by this long after it is in the transcript.


def may_be_queued(root: str, transcript: str, others: Iterable[str]) -> bool:
    """Whether a prompt was typed after the transcript's last, and none of the others has it."""
    path = os.path.join(root, _HISTORY)
    lines = dig(json_in(path), "commandHistory")
    if not (isinstance(lines, list) and (last := next(_prompts_in(transcript), None))):
        return False
    own, typed = _text_of(last), [str(each).strip() for each in lines[:_LOOKED_AT]]
    newer = list(takewhile(own.__ne__, typed)) if own in typed else []
    if newest_write([path]) > (parse_time(last.get("timestamp")) or 0.0) + _OWN_WRITE_SECONDS:
        newer += typed[:1]
    untaken = {line for line in newer if not line.startswith(("/", "!"))}
    for other in others if untaken else ():
        untaken -= set(map(_text_of, islice(_prompts_in(other), _LOOKED_AT))) - {own}
    return bool(untaken)


def _prompts_in(transcript: str) -> Iterator[Json]:
    """The user's own, newest first."""
    with suppress(OSError):
        for line in lines_from_end(transcript):
            event = object_in(line) if b'"user.message"' in line else None
            is_prompt = event and event.get("type") == "user.message"
            if event and is_prompt and not (event.get("agentId") or dig(event, "data", "source")):
                yield event


def _text_of(prompt: Json) -> str:
    return string_at(prompt, "data", "content").strip()
