"""A session's name and task as one title. Every face shows it, and takes it back as SESSION."""

from watchd.util.display.short_ids import MIN_PREFIX

SUBAGENT_MARK = "↳ "
SEPARATOR = " · "
CUT = "…"


def joined_title(name: str | None, task: str | None) -> str | None:
    return SEPARATOR.join(dict.fromkeys(filter(None, (name, task)))) or None


def copied_title(text: str) -> str:
    """Without what a list puts around a title."""
    return " ".join(text.split()).removeprefix(SUBAGENT_MARK)


def is_copy_of(copied: str, title: str) -> bool:
    """A table cuts a title that is too long for its column."""
    start = copied.removesuffix(CUT)
    is_cut = start != copied and len(start) >= MIN_PREFIX
    return title.startswith(start) if is_cut else title == copied
