"""What the first screen says around its list, and in place of an empty one."""

import os
from collections import Counter

from rich.text import Text

from ccwatch_cli.display import counted
from ccwatch_cli.output import plain
from ccwatch_cli.tui import look
from ccwatch_cli.tui.actions import ATTACH_HINT
from ccwatch_cli.tui.listing import RowPage, SessionLister, as_typed
from ccwatch_cli.tui.look import Palette
from ccwatch_cli.tui.row import ListRow

_KEYS = (
    ("enter", "read"),
    ("/", "search"),
    ("r", "resume"),
    ("o", "new tab"),
    ("c", "copy"),
    ("b", "bookmark"),
    ("p", "project"),
    ("s", "saved"),
    ("q", "quit"),
    ("?", "help"),
)
_BOOKMARK_KEYS: dict[str | None, tuple[tuple[str, str], ...]] = {
    "saved": (*_KEYS[:3], ("#", "tags"), ("x", "delete"), ("S", "deleted"), *_KEYS[-2:]),
    "deleted": (("b", "bring back"), ("x", "remove its files"), ("S", "all"), *_KEYS[-2:]),
}
TYPING_KEYS = (("enter", "go to match"), ("↑↓", "choose"), ("tab", "to list"), ("esc", "clear"))


def top_line(
    listing: SessionLister, page: RowPage, row_count: int, width: int, palette: Palette
) -> Text:
    states = Counter(x.state for x in listing.live.values() if listing.admits(x))
    left = Text.assemble((" ccwatch", f"bold {palette.accent}"))
    for state, number in states.items():
        form = f"  {{sign}} {number}" + (" {label}" if width >= 80 else "")
        left += look.state_of(state, palette, form)
    unit = {"saved": "bookmark", "deleted": "deleted bookmark", None: "session"}[listing.only]
    number = max(page.total or 0, row_count)
    amount = counted(number, unit)
    if page.total is None and page.next_offset:
        amount = f"{number}+ {unit}s"
    project = plain(os.path.basename(listing.project or "") or "/")[:24]
    everywhere = "all projects" if width >= 60 else ""
    scope = Text(project, palette.green) if listing.here else everywhere
    return look.spread(left, look.joined([amount, scope], palette).append(" "), width)


def empty_notice(listing: SessionLister, page: RowPage) -> tuple[str, str]:
    """A heading, and what to do next."""
    widen = " Press p in the list to look in every project." if listing.here else ""
    if page.error:
        return "The sessions cannot be listed", page.error
    if page.caveat:
        return "Nothing yet", page.caveat
    if as_typed(query := listing.query.strip()):
        return f"Nothing matches “{query}”", f"Every word must be in one message.{widen}"
    if listing.only == "deleted":
        return "No deleted bookmarks", f"Press S to go back.{widen}"
    if listing.only:
        return "No bookmarks", (
            "A bookmark keeps a session after its agent has cleaned it up. "
            f"Press s to go back, and b on a session to save it.{widen}"
        )
    if listing.here:
        return f"No sessions in {look.shortened(listing.project)}", widen.strip()
    return "No sessions yet", (
        "Start Claude Code, Codex or another agent, and its session appears here. "
        "If you have some already, `ccwatch doctor` says where ccwatch looks."
    )


def keys_for(listing: SessionLister, row: ListRow | None) -> tuple[tuple[str, str], ...]:
    keys = _BOOKMARK_KEYS.get(listing.only, _KEYS)
    if row and row.trouble:
        keys = (("w", "why"), *keys)
    if row and row.state == "blocked":
        keys = (ATTACH_HINT, *keys)
    return keys
