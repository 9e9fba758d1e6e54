"""Turning untrusted text into HTML in which nothing can be fetched, followed or run."""

import os
from collections.abc import Sequence
from functools import lru_cache

from markdown_it import MarkdownIt
from markdown_it.rules_core import StateCore
from markupsafe import Markup, escape
from pygments import highlight
from pygments.formatters import HtmlFormatter
from pygments.lexer import Lexer
from pygments.lexers import find_lexer_class_for_filename, get_lexer_by_name
from pygments.util import ClassNotFound

from ccwatch_cli.views.diffs import Diff
from watchd.util.colours import CONTROL_CODES, without_codes

_CONTROLS = {code: "�" for code in CONTROL_CODES if chr(code) not in "\t\n\r"}
_FORMATTER = HtmlFormatter(nowrap=True)


def strip_controls(text: str) -> str:
    """Someone may copy the text into a terminal, which would obey control characters."""
    return without_codes(text).translate(_CONTROLS)


@lru_cache(maxsize=512)
def render_markdown(text: str) -> Markup:
    return Markup(_PARSER.render(strip_controls(text)))


@lru_cache(maxsize=512)
def render_code(code: str, language: str) -> Markup:
    code = strip_controls(code)
    return Markup(_highlight(code, language, "").removesuffix("\n")) or escape(code)


def render_diff(diff: Diff) -> list[tuple[str, Markup]]:
    """Each line's sign and text. The two sides are highlighted apart, as each is a whole."""
    name = os.path.basename(diff.path)
    language = _language_of(f"file{suffix}" if (suffix := os.path.splitext(name)[1]) else name)
    texts = [strip_controls(line.text) for line in diff.lines]
    rendered = list(map(escape, texts))
    for signs in ("- ", "+ "):
        side = [number for number, line in enumerate(diff.lines) if line.sign in signs]
        code = "".join(f"{texts[number]}\n" for number in side)
        for number, html in zip(side, render_code(code, language).split("\n"), strict=False):
            rendered[number] = html
    return [(line.sign, html) for line, html in zip(diff.lines, rendered, strict=True)]


def mark_matches(text: str, spans: Sequence[Sequence[int]]) -> Markup:
    html, at = Markup(), 0
    for start, end in spans:
        html += Markup("{}<mark>{}</mark>").format(
            *map(strip_controls, (text[at:start], text[max(at, start) : end]))
        )
        at = max(at, end)
    return html + strip_controls(text[at:])


@lru_cache(maxsize=128)
def _lexer(language: str) -> Lexer | None:
    try:
        return get_lexer_by_name(language, stripnl=False)
    except ClassNotFound:
        return None


@lru_cache(maxsize=128)
def _language_of(file_name: str) -> str:
    lexer = find_lexer_class_for_filename(file_name)
    return lexer.aliases[0] if lexer and lexer.aliases else ""


def _highlight(code: str, language: str, _attributes: str) -> str:
    """For an unknown language it returns nothing, and the parser escapes the code."""
    lexer = _lexer(language) if language else None
    return highlight(code, lexer, _FORMATTER) if lexer else ""


def _align_by_class(state: StateCore) -> None:
    """The Content-Security-Policy refuses a `style` attribute."""
    for token in state.tokens:
        if style := token.attrs.pop("style", None):
            token.attrs["class"] = str(style).removeprefix("text-align:")


# A link's label could hide where it leads, so links stay as they were written, like images.
_PARSER = MarkdownIt("js-default", {"html": False, "breaks": True, "highlight": _highlight})
_PARSER.disable(["link", "image", "autolink", "reference", "linkify"])
_PARSER.core.ruler.push("align_by_class", _align_by_class)
