"""Taking typed fields from JSON whose shape nobody promised."""

from typing import Any

from watchd.providers.kit.decoding import dig
from watchd.util.wire import Json


def string_at(value: Any, *keys: str) -> str:
    """Empty if that field is anything but a string."""
    return found if isinstance(found := dig(value, *keys), str) else ""


def object_at(value: Any, *keys: str) -> Json:
    return found if isinstance(found := dig(value, *keys), dict) else {}


def objects_at(value: Any, *keys: str) -> list[Json]:
    found = dig(value, *keys)
    return [each for each in found if isinstance(each, dict)] if isinstance(found, list) else []


def call_summary(arguments: Any) -> str:
    """The command, question or file that a person would be shown for a call."""
    keys = "command", "question", "path", "file_path", "url"
    return next(filter(None, (string_at(arguments, key) for key in keys)), "")
