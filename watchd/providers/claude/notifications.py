"""Claude Code's word on a background task or from another session, made plain for a person."""

import re

from watchd.providers.claude.records import NOTIFICATION
from watchd.tail.records import embedded_json

_WHOLE = re.compile(r"(?s)<task-notification>(.*?)</task-notification>")
_FIELD = re.compile(r"(?s)<([\w-]+)>(.*?)</\1>")
#: The fields that are shown with no label, in their order.
_PROSE = ("summary", "result", "event")
_SENT = "Another Claude session sent a message:\n"
_ENVELOPE = re.compile(r"\s*<(teammate-message|cross-session-message) ([^\n]*)>\n")
_SENDER = re.compile(r'(?:teammate_id|from-name)="([^"]*)"')
_SUMMARY = re.compile(r'summary="([^"]*)"')
_WARNING = re.compile(r"\s*This came from another Claude session[^\n]*\s*")


def readable(text: str) -> str:
    """Only the tags and fixed words go, so that all that was said can still be found."""
    if messages := _messages_in(text):
        return messages
    return _WHOLE.sub(_spelt_out, text) if NOTIFICATION in text else text


def _messages_in(text: str) -> str:
    """Each message under its sender's name, and then whatever else the prompt holds."""
    parts, at = list[str](), len(_SENT) if text.startswith(_SENT) else 0
    while opening := _ENVELOPE.match(text, at):
        closing, sender = f"\n</{opening[1]}>", _SENDER.search(opening[2])
        if (end := text.find(closing, opening.end() - 1)) < 0 or not sender:
            break
        about = f" ({found[1]})" if (found := _SUMMARY.search(opening[2])) else ""
        said = _fields_as_lines(text[opening.end() : end])
        parts.append(f"From the peer {sender[1]}{about}:\n{said}")
        at = end + len(closing)
    if parts and not _WARNING.fullmatch(text, at):
        parts.append(text[at:].strip())
    return "\n\n".join(filter(None, parts))


def _fields_as_lines(message: str) -> str:
    """A teammate's notice, such as that it is idle, is a JSON object."""
    fields = embedded_json(message) if message.startswith('{"type":') else None
    if not (isinstance(fields, dict) and all(isinstance(x, str) for x in fields.values())):
        return message
    return "\n".join(f"{key}: {value}" for key, value in fields.items())


def _spelt_out(notification: re.Match[str]) -> str:
    fields = [(tag, value.strip()) for tag, value in _FIELD.findall(notification[1])]
    prose = [value for name in _PROSE for tag, value in fields if tag == name]
    labelled = (_labelled(tag, value) for tag, value in fields if tag not in _PROSE)
    parts = *prose, _FIELD.sub("", notification[1]).strip(), "\n".join(labelled)
    return "\n\n".join(filter(None, parts))


def _labelled(tag: str, value: str) -> str:
    inner = _FIELD.sub(lambda found: f"{found[1]} {found[2]}, ", value).removesuffix(", ")
    return f"{tag.replace('-', ' ').capitalize()}: {inner}"
