"""The list of sessions."""

import os
from typing import ClassVar

from rich.cells import cell_len
from rich.text import Text
from textual import events
from textual.binding import Binding, BindingType
from textual.geometry import Region, Size
from textual.message import Message
from textual.scroll_view import ScrollView

from ccwatch_cli.display import age_of, with_branch
from ccwatch_cli.output import plain
from ccwatch_cli.tui import look
from ccwatch_cli.tui.look import Palette, fitted
from ccwatch_cli.tui.row import ListRow
from ccwatch_cli.tui.widgets import Lines, notice

#: In a narrow list, a row loses its state's name, and then its project.
_WITH_STATE, _WITH_PROJECT = 70, 54
_MOST_PROJECT_CELLS = 24
LINES_PER_HIT = 3


class Rows(Lines, ScrollView, can_focus=True):
    """The rows, with a cursor. Only those in sight are drawn."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("up,k", "move(-1)"),
        Binding("down,j", "move(1)"),
        Binding("pageup", "page(-1)"),
        Binding("pagedown,space", "page(1)"),
        Binding("home,g", "move(-1000000)"),
        Binding("end,G", "move(1000000)"),
    ]

    class Moved(Message):
        """The cursor, or the part that is in sight."""

    class Chosen(Message):
        """A row was double-clicked."""

    def __init__(self, project: str | None) -> None:
        super().__init__()
        self.rows: list[ListRow] = []
        self.cursor = 0
        #: A headline and advice, for when there are no rows.
        self.empty_notice = "Reading your sessions…", ""
        self._project = project
        self._lines_each = 1
        self._tag_cells = self._project_cells = 0

    @property
    def current(self) -> ListRow | None:
        return self.rows[self.cursor] if self.rows else None

    @property
    def is_near_end(self) -> bool:
        in_sight = (self.scroll_offset.y + self.size.height) // self._lines_each
        return max(in_sight, self.cursor + 1) >= len(self.rows)

    def show(self, rows: list[ListRow], *, stay: bool) -> None:
        """With ``stay``, the cursor keeps to its session wherever that has moved."""
        names, before = [row.session_id for row in rows], self.cursor
        name = self.current.session_id if stay and self.current else None
        self.cursor = names.index(name) if name in names else 0
        self.rows, self._lines_each = rows, LINES_PER_HIT if rows and rows[0].matches else 1
        self._tag_cells = max((len(row.provider) for row in rows), default=0)
        longest = max((cell_len(_project_of(row)) for row in rows), default=0)
        self._project_cells = min(_MOST_PROJECT_CELLS, longest)
        self.virtual_size = Size(0, len(rows) * self._lines_each)
        if not stay or self.cursor != before:
            self._reveal()
        self.refresh()

    def action_move(self, steps: int) -> None:
        self.cursor = max(0, min(len(self.rows) - 1, self.cursor + steps))
        self._reveal()
        self.refresh()
        self.post_message(self.Moved())

    def action_page(self, pages: int) -> None:
        self.action_move(pages * max(1, self.size.height // self._lines_each - 1))

    def watch_scroll_y(self, old_value: float, new_value: float) -> None:
        super().watch_scroll_y(old_value, new_value)
        self.post_message(self.Moved())

    def on_resize(self) -> None:
        self._reveal()

    def on_click(self, event: events.Click) -> None:
        if (place := event.get_content_offset(self)) is None:
            return
        if (number := (self.scroll_offset.y + place.y) // self._lines_each) < len(self.rows):
            self.action_move(number - self.cursor)
            if event.chain > 1:
                self.post_message(self.Chosen())

    def line_at(self, y: int, palette: Palette) -> Text:
        number, part = divmod(self.scroll_offset.y + y, self._lines_each)
        if not self.rows:
            lines = notice(*self.empty_notice, self.size, palette)
            return lines[y] if y < len(lines) else Text()
        if number >= len(self.rows) or part > 1:
            return Text()
        width = self.size.width - self.scrollbar_size_vertical - 3
        body = (self._match if part else self._heading)(self.rows[number], width, palette)
        if number != self.cursor:
            return Text.assemble("  ", body)
        return Text.assemble(("▌ ", palette.accent), body, style=f"on {palette.selected}")

    def _reveal(self) -> None:
        lines = Region(0, self.cursor * self._lines_each, 1, self._lines_each)
        self.scroll_to_region(lines, animate=False, immediate=True, force=True, x_axis=False)

    def _heading(self, row: ListRow, width: int, palette: Palette) -> Text:
        colour = palette.green if self._project and row.project == self._project else ""
        left = Text.assemble(
            fitted(look.state_of(look.status_of(row), palette, "{sign}"), 2),
            fitted(look.tag_of(row.provider, palette), self._tag_cells + 2),
            ("★ " if row.bookmark else "", palette.yellow),
            (look.title_of(row), colour),
        )
        age, right = age_of(row.updated_at), Text("  ")
        if width >= _WITH_PROJECT:
            project = fitted(Text(_project_of(row)), self._project_cells)
            right.append(project.plain, colour or palette.faint)
        if width >= _WITH_STATE:
            state = look.state_of(look.status_of(row), palette, "{label:>12}")
            right.append(state or Text(f"{age and f'{age} ago':>12}", palette.faint))
        else:
            right.append(f"{age:>5}", palette.faint)
        return look.spread(left, right, width)

    def _match(self, row: ListRow, width: int, palette: Palette) -> Text:
        indent = self._tag_cells + 4 if width >= _WITH_PROJECT else 2
        snippet = look.snippet_of(row.matches[0], palette, lead=width // 4)
        return fitted(Text(" " * indent, palette.faint) + snippet, width)


def _project_of(row: ListRow) -> str:
    project = os.path.basename(row.project or "")
    return plain(with_branch(project, row.branch) if row.state else project)
