"""A message as lines. Links, images and HTML stay as they were written."""

import re
from collections.abc import Sequence
from functools import cache

from markdown_it import MarkdownIt
from rich.console import Console
from rich.markdown import Markdown
from rich.text import Text
from rich.theme import Theme

from ccwatch_cli.display import counted, paragraph, speaker, when
from ccwatch_cli.output import plain
from ccwatch_cli.tui import look
from ccwatch_cli.tui.look import Palette
from ccwatch_cli.tui.widgets import wrapped
from watchd.api.history import MatchInfo, MessageInfo

#: Longer messages take too long to lay out as Markdown, and then at all.
_MARKDOWN_CHARACTERS, _MOST_CHARACTERS = 20_000, 100_000
_TOOL_LINES, _TOOL_CHARACTERS = 8, 2000
_WORD_START = "(?<![A-Za-z0-9])"
_PARSER = (
    MarkdownIt("commonmark", {"html": False})
    .enable(["table", "strikethrough"])
    .disable(["link", "image", "autolink", "reference", "entity"])
)


def pattern_of(matches: Sequence[MatchInfo]) -> re.Pattern[str] | None:
    """The words that a search found, as they are written."""
    found = {each["snippet"][a:b] for each in matches for a, b in each["highlights"]}
    words = sorted({word for text in found for word in text.split()}, key=len, reverse=True)
    shapes = ((_WORD_START if x[0].isalnum() and x.isascii() else "") + re.escape(x) for x in words)
    return re.compile("|".join(shapes), re.IGNORECASE) if words else None


def lines_of(
    message: MessageInfo,
    provider: str,
    width: int,
    palette: Palette,
    marked: re.Pattern[str] | None = None,
    *,
    whole: bool = False,
) -> list[Text]:
    """Tool text is folded unless it is wanted ``whole``."""
    role, text = message["role"], message["text"]
    most = _TOOL_CHARACTERS if role == "tool" and not whole else _MOST_CHARACTERS
    found = marked.search(text) if marked and whole and len(text) > most else None
    start = max(0, found.start() - most // 2) if found else 0
    shown = ("…" if start else "") + paragraph(text[start : start + most]).strip("\n")
    if role == "assistant" and len(shown) <= _MARKDOWN_CHARACTERS:
        body = _markdown(shown, width - 2, palette)
    else:
        style = "" if role in ("user", "assistant") else palette.faint
        body = wrapped(Text(shown, style), width - 2)
    is_cut = start + most < len(text)
    if role == "tool" and not whole and len(body) > _TOOL_LINES:
        body, is_cut = body[:_TOOL_LINES], True
    if marked:
        for line in body:
            line.highlight_regex(marked, palette.mark)
    if is_cut:
        note = f"… {counted(len(text), 'character')} in all. `ccwatch show` prints them."
        body.append(Text(note, f"italic {palette.faint}"))
    edge = Text.assemble(("┃ ", palette.accent) if role == "user" else "  ")
    label = Text.assemble(
        look.speaker_of(speaker(message), provider, palette),
        (f"  {when(message['at'])}", palette.faint),
    )
    if "kept" in message:
        label.append("  kept", palette.faint)
    return [*(Text.assemble(edge, line) for line in (label, *body)), Text()]


def _markdown(text: str, width: int, palette: Palette) -> list[Text]:
    document, console = Markdown("", code_theme=palette.code, hyperlinks=False), _console(palette)
    document.parsed = _PARSER.parse(text)
    for token in document.parsed:
        for child in token.children or ():
            if child.type == "softbreak":  # Agents write lines that are meant as lines.
                child.type = "hardbreak"
    lines = console.render_lines(document, console.options.update_width(max(1, width)), pad=False)
    texts = [Text.assemble(*((plain(x.text), x.style or "") for x in line)) for line in lines]
    return texts[1:] if texts and not texts[0].plain else texts


@cache
def _console(palette: Palette) -> Console:
    styles = {
        "code": palette.tags[2],
        "block_quote": palette.faint,
        "hr": palette.line,
        "list": "none",
        "item.bullet": palette.faint,
        "item.number": palette.faint,
        "table.border": palette.line,
        "table.header": "bold",
    } | {f"h{level}": f"bold {palette.accent}" for level in range(1, 7)}
    theme = Theme({f"markdown.{name}": style for name, style in styles.items()})
    return Console(theme=theme, color_system="truecolor", markup=False, emoji=False)
