"""A message as lines: who speaks, what is said, and what became of it."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from rich.text import Text

from ccwatch_cli.display import counted, paragraph, sender_of, when
from ccwatch_cli.output import plain
from ccwatch_cli.tui import look
from ccwatch_cli.tui.look import Palette
from ccwatch_cli.tui.reading import prose
from ccwatch_cli.tui.row import ListRow
from ccwatch_cli.tui.widgets import wrapped
from ccwatch_cli.views.conversation import Call, Passage, kind_of, passages_of
from ccwatch_cli.views.failures import shown_text
from ccwatch_cli.views.matches import best_place, pattern_of, words_in, words_of
from watchd.api.history import MatchInfo, MessageInfo

#: Longer messages take too long to lay out as Markdown or code, and then at all.
_STYLED_CHARACTERS, _MOST_CHARACTERS = 20_000, 100_000
_TOOL_LINES, _DIFF_LINES, _TOOL_CHARACTERS = 8, 40, 2000
_EDGE_CELLS = 4


def marks_of(matches: Sequence[MatchInfo], query: str = "") -> re.Pattern[str] | None:
    """The words that a search found. Those that were typed stand for its other matches."""
    if not matches:
        return None
    starts = ((each["snippet"], start) for each in matches for start, _ in each["highlights"])
    inside_words = any(snippet[start - 1 : start].isalnum() for snippet, start in starts)
    return pattern_of([*words_of(matches), *words_in(query)], inside_words=inside_words)


class Layout(NamedTuple):
    """All that decides how one session's messages look."""

    session: ListRow
    width: int
    palette: Palette
    marked: re.Pattern[str] | None = None
    with_tools: bool = True

    def lines_of(self, message: MessageInfo, *, whole: bool = False) -> list[Text]:
        """Tool text is folded unless it is wanted ``whole``. A result stands close to its call."""
        kind = kind_of(message, in_subagent=bool(self.session.parent_id))
        is_answer = self.with_tools and "call_id" in message and not message.get("is_call")
        lines = [self._label(message, kind)]
        if "outcome" not in message or message["text"].lower().rstrip(".") not in lines[0].plain:
            lines += self._body(message, kind, whole=whole)
        colour = look.colour_of(kind, self.palette)
        edge = Text.assemble(("┃ ", colour) if colour else "  ")
        if message.get("rewound"):
            edge = Text.assemble(("┊ ", self.palette.yellow))
            for line in lines[1:]:
                line.stylize("dim")
        if is_answer:
            first, *others = lines
            corner = Text.assemble(edge, ("└ ", self.palette.faint), first)
            return [corner, *(Text.assemble(edge, "  ", line) for line in others)]
        return [Text(), *(Text.assemble(edge, line) for line in lines)]

    def line_of_match(self, lines: Sequence[Text]) -> int:
        """Among one message's lines."""
        marked = [any(x.style == self.palette.mark for x in line.spans) for line in lines]
        text = "\n".join(
            x.plain if is_marked else "" for x, is_marked in zip(lines, marked, strict=True)
        )
        if self.marked and (place := best_place(text, self.marked)) is not None:
            return text.count("\n", 0, place)
        return marked.index(True) if any(marked) else 0  # The word is broken across two lines.

    def _label(self, message: MessageInfo, kind: str) -> Text:
        palette = self.palette
        if message.get("is_call"):
            label = Text.assemble(
                (plain(message["text"].partition("\n")[0]), f"bold {palette.tags[2]}"),
                ("  ✗ failed" if message.get("is_error") else "", f"bold {palette.red}"),
            )
        elif message.get("is_error"):
            label = Text.assemble(("✗ failed", f"bold {palette.red}"))
        elif kind == "tool":
            label = Text.assemble(("result", palette.faint))
        else:
            label = look.speaker_of(kind, self.session.provider, palette)
            if sender := sender_of(message):
                label.append(f" {sender}", palette.faint)
        if kind != "tool" or message.get("is_call"):
            label.append(f"  {when(message['at'])}", palette.faint)
        notes = {
            "rewound": message.get("rewound"),
            "no longer in the transcript": message.get("kept") and not self.session.transcript_gone,
            "started a subagent (l)": message.get("subagent_id"),
        }
        for note in filter(notes.get, notes):
            label.append(f"  {note}", palette.yellow)
        return label

    def _body(self, message: MessageInfo, kind: str, *, whole: bool) -> list[Text]:
        text, is_folded = shown_text(message), kind == "tool" and not whole
        most = _TOOL_CHARACTERS if is_folded else _MOST_CHARACTERS
        place = best_place(text, self.marked) if self.marked and whole and len(text) > most else 0
        start = max(0, (place or 0) - most // 2)
        shown = ("…" if start else "") + text[start : start + most]
        is_cut, most_lines = start + most < len(text), _TOOL_LINES
        if len(shown) > _STYLED_CHARACTERS and "edits" not in message:
            lines = self._wrap([Text(paragraph(shown).strip("\n"))])
        elif kind == "assistant":
            lines = prose.markdown(paragraph(shown).strip("\n"), self.width - 2, self.palette)
            lines = list(map(self._mark, lines))
        elif message.get("is_call"):
            call = Call.of({**message, "text": shown}, self.marked if whole else None)
            if call.diffs:
                is_cut, most_lines = call.is_cut(is_cut), _DIFF_LINES
            parts = self._parts_of(call)
            lines = self._wrap(parts[: most_lines + 1] if is_folded else parts)
        else:
            style = "" if look.colour_of(kind, self.palette) else self.palette.faint
            style = self.palette.red if message.get("is_error") else style
            passages = [Passage(shown.strip("\n"))] if kind == "tool" else passages_of(shown)
            lines = self._wrap([prose.passage(each, self.palette, style) for each in passages])
        if is_folded and len(lines) > most_lines:
            lines, is_cut = lines[:most_lines], True
        if is_cut:
            note = f"… {counted(len(text), 'character')} in all. `ccwatch show` prints them."
            lines.append(Text(note, f"italic {self.palette.faint}"))
        return lines

    def _parts_of(self, call: Call) -> list[Text]:
        passages = [each for each in (call.code, Passage(call.arguments)) if each and each.text]
        parts = [prose.passage(each, self.palette, self.palette.faint) for each in passages]
        return [line for each in call.diffs for line in prose.diff(each, self.palette)] + parts

    def _wrap(self, parts: Sequence[Text]) -> list[Text]:
        width = self.width - _EDGE_CELLS
        return [line for part in parts for line in wrapped(self._mark(part), width)]

    def _mark(self, text: Text) -> Text:
        if self.marked:
            text.highlight_regex(self.marked, self.palette.mark)
        return text
