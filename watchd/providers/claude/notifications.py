"""Claude Code's word on a background task, as text that a person can read."""

import re

from watchd.providers.claude.records import NOTIFICATION

_WHOLE = re.compile(r"(?s)<task-notification>(.*?)</task-notification>")
_FIELD = re.compile(r"(?s)<([\w-]+)>(.*?)</\1>")
#: The fields that are shown with no label, in their order.
_PROSE = ("summary", "result", "event")


def readable(text: str) -> str:
    """Only the tags go, so that every word can still be found."""
    return _WHOLE.sub(_spelt_out, text) if NOTIFICATION in text else text


def _spelt_out(notification: re.Match[str]) -> str:
    fields = [(tag, value.strip()) for tag, value in _FIELD.findall(notification[1])]
    prose = [value for name in _PROSE for tag, value in fields if tag == name]
    labelled = (_labelled(tag, value) for tag, value in fields if tag not in _PROSE)
    parts = *prose, _FIELD.sub("", notification[1]).strip(), "\n".join(labelled)
    return "\n\n".join(filter(None, parts))


def _labelled(tag: str, value: str) -> str:
    inner = _FIELD.sub(lambda found: f"{found[1]} {found[2]}, ", value).removesuffix(", ")
    return f"{tag.replace('-', ' ').capitalize()}: {inner}"
