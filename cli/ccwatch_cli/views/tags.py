"""A bookmark's tags as one line that a person edits, with commas between."""

from collections.abc import Sequence

from watchd.api.bookmarks import BookmarkInfo, BookmarkTag


def tags_in(line: str, known: Sequence[str] = ()) -> list[str]:
    """A ``known`` tag that has a comma in it stays one tag."""
    whole = [tag for tag in known if "," in tag and tag in line]
    for tag in whole:
        line = line.replace(tag, "")
    return whole + [tag for each in line.split(",") if (tag := each.strip())]


def change_to(bookmark: BookmarkInfo, line: str) -> BookmarkTag:
    """Names only what differs, so that a tag which is shown masked stays as it is."""
    old, new = bookmark["tags"], tags_in(line, bookmark["tags"])
    added, removed = [x for x in new if x not in old], [x for x in old if x not in new]
    return BookmarkTag(bookmark["session_id"], added, untag=removed)
