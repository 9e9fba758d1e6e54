"""Colours, and the small pieces of text that every screen has.

Anybody's text becomes a ``Text`` through ``plain``, so it is never read as markup or as an escape.
"""

import os
from collections.abc import Sequence
from typing import NamedTuple
from zlib import crc32

from rich.text import Text
from textual.theme import Theme

from ccwatch_cli.output import plain
from ccwatch_cli.tui.row import ListRow
from watchd.agents import AGENTS
from watchd.api.history import MatchInfo
from watchd.util.display.headlines import SUBAGENT_MARK


class Palette(NamedTuple):
    """The colours of one theme."""

    name: str
    background: str
    bar: str
    selected: str
    line: str
    text: str
    faint: str
    accent: str
    green: str
    yellow: str
    red: str
    mark: str
    tags: tuple[str, ...]
    code: str

    @property
    def theme(self) -> Theme:
        return Theme(
            name=self.name,
            dark=self is DARK,
            primary=self.accent,
            foreground=self.text,
            background=self.background,
            surface=self.bar,
            panel=self.line,
            success=self.green,
            warning=self.yellow,
            error=self.red,
        )


DARK = Palette(
    "dark",
    background="#14171c",
    bar="#1d222a",
    selected="#28344a",
    line="#343c49",
    text="#dde2ea",
    faint="#8f9aab",
    accent="#7ab0ff",
    green="#6fd58c",
    yellow="#e9c062",
    red="#ff8582",
    mark="bold #14171c on #e9c062",
    tags=("#f0a074", "#5fcfd8", "#c6a0f6", "#f29ac8", "#a8b8ff", "#cfc58a", "#8fc7f2"),
    code="github-dark",
)
LIGHT = Palette(
    "light",
    background="#fcfcfd",
    bar="#eef0f4",
    selected="#dde9fc",
    line="#cdd3dc",
    text="#1f2530",
    faint="#5b6575",
    accent="#1459c7",
    green="#14712f",
    yellow="#8a5c00",
    red="#c0262c",
    mark="bold #1f2530 on #ffe08a",
    tags=("#a8480f", "#086b78", "#7040c0", "#ad2a73", "#3d4fc4", "#6b6212", "#17639c"),
    code="friendly",
)

#: Each has a shape of its own, for those who see no colour.
_STATES = {
    "blocked": ("▲", "needs you", "red"),
    "running": ("●", "running", "yellow"),
    "idle": ("○", "idle", "accent"),
    "unknown": ("◌", "unknown", "faint"),
    "exited": ("·", "ended", "faint"),
    "completed": ("✓", "completed", "green"),
    "interrupted": ("■", "interrupted", "yellow"),
    "failed": ("✗", "failed", "red"),
    "refused": ("✗", "refused", "red"),
}
_KINDS = {
    "user": ("you", "accent"),
    "instructions": ("instructions from its parent", "accent"),
    "peer": ("peer", "green"),
    "failed": ("✗ the turn failed", "red"),
    "refused": ("✗ the model refused", "red"),
    "interrupted": ("■ the turn was interrupted", "yellow"),
}


def palette_for(setting: str) -> Palette:
    """``COLORFGBG`` ends in the number of the background's colour, where a terminal sets it."""
    is_light = os.environ.get("COLORFGBG", "").rpartition(";")[2] in ("7", "15")
    return LIGHT if setting == "light" or (setting == "auto" and is_light) else DARK


def state_of(state: str | None, palette: Palette, form: str = "{sign} {label}") -> Text:
    if state not in _STATES:
        return Text()
    sign, label, colour = _STATES[state]
    style = ("bold " if state == "blocked" else "") + getattr(palette, colour)
    return Text.assemble((form.format(sign=sign, label=label), style))


def status_of(row: ListRow) -> str | None:
    """What a list shows: a session at rest goes by its outcome, if it has one to tell."""
    return row.detail or row.state if row.state in ("idle", "exited") else row.state


def tag_of(provider: str, palette: Palette) -> Text:
    number = list(AGENTS).index(provider) if provider in AGENTS else crc32(provider.encode())
    return Text.assemble((plain(provider), palette.tags[number % len(palette.tags)]))


def title_of(row: ListRow) -> str:
    return (SUBAGENT_MARK if row.parent_id else "") + plain(row.title or "Untitled")


def shortened(path: str | None) -> str:
    home, path = os.path.expanduser("~"), path or ""
    return plain("~" + path[len(home) :] if f"{path}/".startswith(f"{home}/") else path)


def snippet_of(match: MatchInfo, palette: Palette, lead: int | None = None) -> Text:
    """With ``lead``, at most so many characters come before the first word found."""
    raw = match["snippet"]
    text = Text(plain(raw))
    spans = [[len(plain(raw[:at])) for at in span] for span in match["highlights"]]
    for start, end in spans:
        text.stylize(palette.mark, start, end)
    if lead is not None and spans and (cut := spans[0][0] - lead) > 1:
        return Text("…") + text[text.plain.find(" ", cut, cut + lead) + 1 or cut :]
    return text


def fitted(text: Text, width: int) -> Text:
    text = text.copy()
    text.truncate(max(0, width), overflow="ellipsis" if width > 0 else "crop", pad=True)
    return text


def spread(left: Text, right: Text, width: int) -> Text:
    """The left one gives way."""
    return Text.assemble(fitted(left, width - right.cell_len), right)


def joined(parts: Sequence[Text | str | None], palette: Palette) -> Text:
    texts = (part if isinstance(part, Text) else Text(plain(part)) for part in parts if part)
    return Text(" · ", palette.faint).join(texts)


def hints(keys: Sequence[tuple[str, str]], width: int, palette: Palette) -> Text:
    """As many as fit. The last is always among them."""
    *others, last = (
        Text.assemble((f" {key} ", f"bold {palette.accent}"), (f"{does} ", palette.faint))
        for key, does in keys
    )
    line = Text()
    for hint in others:
        if line.cell_len + hint.cell_len + last.cell_len > width:
            break
        line += hint
    return spread(line, last, width)


def colour_of(kind: str, palette: Palette) -> str | None:
    """Only the kinds of message that begin or end a turn have one."""
    return getattr(palette, _KINDS[kind][1]) if kind in _KINDS else None


def speaker_of(kind: str, provider: str, palette: Palette) -> Text:
    if kind == "assistant":
        name = tag_of(provider, palette)
        name.stylize("bold")
        return name
    if colour := colour_of(kind, palette):
        return Text.assemble((_KINDS[kind][0], f"bold {colour}"))
    return Text.assemble((kind, palette.faint))


def facts_of(row: ListRow, palette: Palette) -> tuple[Text, Text]:
    """One line with its state and agent, and one with where it works."""
    ended = row.state == "exited" and state_of(row.detail, palette, "{sign} ended")
    state = ended or state_of(row.state, palette)
    if state and row.detail:
        state.append(f" ({plain(row.detail)})", state.spans[0].style)
    who = state, tag_of(row.provider, palette), row.model
    gone = "transcript gone" if row.transcript_gone else None
    where = shortened(row.cwd or row.project), row.branch, gone
    return joined(who, palette), joined(where, palette)
