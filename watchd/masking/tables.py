"""Secrets that are known by the heading of their column, or of the block that they are in."""

import re
from collections.abc import Iterator
from itertools import islice

from watchd.masking.names import NameKind, classify_name
from watchd.masking.values import Span, is_generated, is_password, is_placeholder, is_random

_LONGEST_LINE = 1000
_MOST_ROWS = 500
_HEADINGS = re.compile(r"""[\w \t|│┃,;"'*`.()→-]+""")
_HEADING_CUE = re.compile("pass|pwd|secret|token|key")
_BORDER = re.compile(r"[\s|+:=─-╿-]*")
_ROW = re.compile(rf"\n([^\n]{{1,{_LONGEST_LINE}}})(?=\n|\Z)")
# For each kind of table: the separator that shows in its heading, and the pattern of a cell.
_CELLS = [
    (re.compile(sign), re.compile(cell))
    for sign, cell in (
        ("[|│┃]", r"[^|│┃]+"),
        (r",\S", r'(?:^|(?<=,))(?:"[^"]*"|[^,]*)'),
        (r";\S", r'(?:^|(?<=;))(?:"[^"]*"|[^;]*)'),
        (r"\S\t", r"(?:^|(?<=\t))[^\t]*"),
        (r"\S  +\S", r"\S+(?: \S+)*"),
    )
]
_PADDING = " \t\r\"'`"
_INSERT = re.compile(r"""\(([\w\s,"`\[\]]{1,1000})\)\s{0,40}values\s{0,40}(?=\()""")
_SQL_VALUE = re.compile(
    r"\s*+(?:N?'((?:''|[^']){0,1000}+)'|(?:\([^()]{0,200}\)|[^,()']){1,200}+)\s*+[,)]"
)
_NEXT_TUPLE = re.compile(r"\s*,\s*(?=\()")
_KUBERNETES_SECRET = re.compile(r"""kind"?: *["']?secret\b""")
_DATA = re.compile(
    r"""^([^\n:]{0,40}?)"?\b(?:stringD|d)ata"?: *\{?\r?\n((?:.+(?:\n|\Z)){1,200})""", re.MULTILINE
)
_ENTRY = re.compile(r"""(?:[ \t]*[0-9]+[\t→]|[+-])?( *)"?[\w.-]+"?: *["']?(.*?)["']?,?\r?$""")
_DOCUMENT_REACH = 4000
_DOCUMENT_STARTS = ("\n---", "apiversion")
_NEXT_DOCUMENT = re.compile(r"\n---|kind: ")


def find_in_tables(text: str, lower: str) -> Iterator[Span]:
    yield from _find_in_columns(text, lower)
    if "insert " in lower:
        yield from _find_in_inserts(text, lower)
    if "kind" in lower:
        yield from _find_in_kubernetes_secrets(text, lower)


def _find_in_columns(text: str, lower: str) -> Iterator[Span]:
    at = 0
    while cue := _HEADING_CUE.search(lower, at):
        start, end = text.rfind("\n", 0, cue.start()) + 1, text.find("\n", cue.end())
        if end < 0:
            return
        at = end
        heading = text[start:end].rstrip("\r")
        if len(heading) > _LONGEST_LINE or not _HEADINGS.fullmatch(heading):
            continue
        cell = next((cell for sign, cell in _CELLS if sign.search(heading)), None)
        names = [name.strip(_PADDING + "*") for name in cell.findall(heading)] if cell else []
        kinds = [classify_name(name) if name.count(" ") < 3 else None for name in names]
        if cell is None or not any(kinds):
            continue
        for row in islice(_read_rows(text, end), _MOST_ROWS):
            if _BORDER.fullmatch(row[1]):
                continue
            cells = list(cell.finditer(row[1]))
            if len(cells) != len(kinds):
                break
            for kind, found in zip(kinds, cells, strict=True):
                value = found[0].strip(_PADDING)
                if " " not in value and _is_secret(value, kind):
                    first = row.start(1) + found.start() + found[0].index(value)
                    yield first, first + len(value)
            at = row.end()


def _read_rows(text: str, at: int) -> Iterator[re.Match[str]]:
    while row := _ROW.match(text, at):
        yield row
        at = row.end()


def _is_secret(value: str, kind: NameKind | None) -> bool:
    if kind is None or len(value) < 6 or is_placeholder(value):
        return False
    if kind is NameKind.PASSWORD:
        return is_password(value) or bool(re.search("[A-Za-z][0-9]|[0-9][A-Za-z]", value))
    return is_random(value) or (kind is NameKind.SECRET and is_generated(value, 16))


def _find_in_inserts(text: str, lower: str) -> Iterator[Span]:
    for statement in _INSERT.finditer(lower):
        kinds = [classify_name(name.strip()) for name in statement[1].split(",")]
        row: re.Match[str] | None = statement
        while row and any(kinds):
            at = row.end() + 1
            for kind in kinds:
                if not (value := _SQL_VALUE.match(text, at)):
                    break
                is_secret = value[1] and (kind is NameKind.PASSWORD or _is_secret(value[1], kind))
                if is_secret and not is_placeholder(value[1]):
                    yield value.span(1)
                at = value.end()
            row = _NEXT_TUPLE.match(text, at)


def _find_in_kubernetes_secrets(text: str, lower: str) -> Iterator[Span]:
    """Every value under `data`, whatever its name. `kind: Secret` may come before or after."""
    reached = 0
    for kind in _KUBERNETES_SECRET.finditer(lower):
        floor, limit = max(reached, kind.start() - _DOCUMENT_REACH), kind.end() + _DOCUMENT_REACH
        at = max(floor, *(lower.rfind(mark, floor, kind.start()) for mark in _DOCUMENT_STARTS))
        following = _NEXT_DOCUMENT.search(lower, kind.end(), limit)
        reached = following.start() if following else limit
        while block := _DATA.search(text, at, reached):
            at, depth = block.start(2), None
            for row in _read_rows(text, at - 1):
                entry = _ENTRY.match(row[1])
                if not entry or not entry[1] or len(entry[1]) != (depth := depth or len(entry[1])):
                    break
                if len(entry[2]) > 3 and not is_placeholder(entry[2]):
                    yield row.start(1) + entry.start(2), row.start(1) + entry.end(2)
