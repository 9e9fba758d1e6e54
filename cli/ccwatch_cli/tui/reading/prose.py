"""Markdown, code and diffs as lines. Links, images and HTML stay as they were written."""

from functools import cache

from markdown_it import MarkdownIt
from rich.console import Console
from rich.markdown import Markdown
from rich.syntax import Syntax
from rich.text import Text
from rich.theme import Theme

from ccwatch_cli.display import paragraph
from ccwatch_cli.output import plain
from ccwatch_cli.tui.look import Palette
from ccwatch_cli.views.conversation import Passage
from ccwatch_cli.views.diffs import Diff

_PARSER = (
    MarkdownIt("commonmark", {"html": False})
    .enable(["table", "strikethrough"])
    .disable(["link", "image", "autolink", "reference", "entity"])
)


def passage(part: Passage, palette: Palette, style: str = "") -> Text:
    """Code has its colours, and other text the ``style``."""
    text = paragraph(part.text)
    if part.language is None:
        return Text(text, style)
    syntax = Syntax("", part.language or "text", theme=palette.code, background_color=palette.bar)
    return Text.assemble(syntax.highlight(text)[: len(text)])


def diff(change: Diff, palette: Palette) -> list[Text]:
    styles = {"+": palette.green, "-": palette.red, " ": palette.faint, "@": palette.accent}
    heading = Text.assemble(
        (plain(change.path), "bold"),
        (f"  +{change.added}", palette.green),
        (f" -{change.removed}", palette.red),
    )
    lines = (
        (text if sign == "@" else f"{sign} {text}", styles[sign]) for sign, text in change.lines
    )
    return [heading, *(Text(paragraph(text), style) for text, style in lines)]


def markdown(text: str, width: int, palette: Palette) -> list[Text]:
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
