"""The pane beside the list: one session's facts, and its last words or its matches."""

from collections.abc import Sequence

from rich.text import Text

from ccwatch_cli.display import age_of, asked_lines, counted, paragraph
from ccwatch_cli.output import plain
from ccwatch_cli.tui import look
from ccwatch_cli.tui.look import Palette
from ccwatch_cli.tui.row import ListRow
from ccwatch_cli.tui.widgets import wrapped
from ccwatch_cli.views.conversation import kind_of, speaker_of
from ccwatch_cli.views.failures import shown_text
from watchd.api.history import MessageHeading, MessageInfo

MESSAGES, CHARACTERS = 6, 700
_LINES_EACH = 7


def preview(
    row: ListRow, messages: Sequence[MessageInfo], width: int, height: int, palette: Palette
) -> list[Text]:
    who, where = look.facts_of(row, palette)
    lines = [
        *wrapped(Text(look.title_of(row), "bold"), width)[:3],
        look.fitted(who, width),
        *wrapped(where, width)[:2],
        look.fitted(Text(plain(row.session_id), palette.faint), width),
    ]
    if saved := row.bookmark:
        tags = "".join(f" #{plain(tag)}" for tag in saved["tags"])
        lines += wrapped(Text(f"★ saved{tags}", palette.yellow), width)[:2]
    if row.trouble:
        lines += [Text(), *_trouble(row.trouble, width, height - len(lines) - 1, palette)]
    count = row.match_count if row.matches else row.message_count
    units = ("match", "matches") if row.matches else ("message",)
    rule = Text("" if count is None else f"{counted(count, *units)} ", palette.faint)
    lines += [Text(), rule.append("─" * (width - rule.cell_len), palette.line)]

    def block(said: MessageHeading, kind: str, text: Text, note: str = "") -> list[Text]:
        age = Text(f"  {age_of(said['at'])}", palette.faint)
        body = wrapped(text, width)
        if len(body) > _LINES_EACH:
            body = [*body[: _LINES_EACH - 1], Text("…", palette.faint)]
        who = look.speaker_of(kind, row.provider, palette)
        return [Text(), Text.assemble(who, age, (note, palette.yellow)), *body]

    in_subagent = bool(row.parent_id)
    if row.matches:
        found = (
            block(each, speaker_of(each, in_subagent=in_subagent), look.snippet_of(each, palette))
            for each in row.matches
        )
        while len(lines) < height and (more := next(found, None)):
            lines += more
        return lines
    latest: list[Text] = []
    for message in reversed(messages):
        text = paragraph(shown_text(message)).replace("\n\n", "\n")
        kind = kind_of(message, in_subagent=in_subagent)
        note = "  rewound" if message.get("rewound") else ""
        more = block(message, kind, Text(text.strip()), note)
        if latest and len(lines) + len(more) + len(latest) > height:
            break
        latest = more + latest
    return lines + latest


def _trouble(text: str, width: int, height: int, palette: Palette) -> list[Text]:
    lines = wrapped(Text("\n".join(asked_lines(text)), palette.red), width)
    if len(lines) <= height:
        return lines
    return [*lines[: max(0, height - 1)], Text("… w shows the whole", "bold")]
