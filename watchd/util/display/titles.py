"""A session's title, as every list shows it."""

from watchd.masking import mask

_CHARACTERS = 100


def title_line(text: str, *, masks: bool) -> str | None:
    """The start of a text, on one line."""
    line = " ".join((mask(text, 0, _CHARACTERS) if masks else text[:_CHARACTERS]).split())
    return f"{line}…" if len(text) > _CHARACTERS else line or None
