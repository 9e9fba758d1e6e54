"""Help, a question with two answers, a line to edit, and a text that is shown whole."""

from typing import ClassVar

from rich.table import Table
from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import VerticalScroll
from textual.screen import ModalScreen
from textual.widgets import Input, Static

from ccwatch_cli.display import asked_lines
from ccwatch_cli.tui.widgets import tui_of

_HELP = {
    "List": (
        ("↑ ↓ j k", "move; also PgUp, PgDn, g, G"),
        ("enter", "read, from the match if searching"),
        ("/", 'search as you type; "quotes" for a phrase'),
        ("/ ?", "search by meaning: begin with a question mark"),
        ("p", "only this project, whose sessions are green"),
        ("s", "only bookmarks, marked ★"),
        ("S", "deleted bookmarks: b brings back, x removes"),
    ),
    "Reader": (
        ("/ n N", "search this session; next, previous match"),
        ("t", "show or hide tool calls"),
        ("l", "its parent, subagents, or the origin of a fork"),
        ("g G", "start; end, where a live session is followed"),
    ),
    "Both": (
        ("a", "go to the terminal that it is open in"),
        ("w", "what it asks, or why it failed"),
        ("r f", "resume, or fork, in this terminal"),
        ("o", "resume in a new tab"),
        ("c", "copy the resume command"),
        ("b", "bookmark, or bring the bookmark up to date"),
        ("# x", "change the bookmark's tags; delete it"),
        ("d", "light or dark"),
        ("esc q", "back; quit"),
    ),
}


class Help(ModalScreen[None]):
    """The list of keys."""

    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape,q,enter,question_mark", "dismiss")]

    def compose(self) -> ComposeResult:
        palette, table = tui_of(self).palette, Table.grid(padding=(0, 2))
        table.add_column(style=f"bold {palette.accent}", no_wrap=True)
        for heading, keys in _HELP.items():
            gap = "\n" if table.rows else ""
            table.add_row(Text(gap + heading, f"not bold {palette.faint}"))
            for key in keys:
                table.add_row(*key)
        with VerticalScroll(classes="dialog") as dialog:
            dialog.border_title, dialog.border_subtitle = "Keys", "esc to close"
            yield Static(table)


class Confirmation(ModalScreen[bool]):
    """Its result is whether the user agreed."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("y,enter", "dismiss(True)"),
        Binding("n,escape,q", "dismiss(False)"),
    ]

    def __init__(self, headline: str, detail: str, yes: str) -> None:
        super().__init__()
        self._words = headline, detail, yes

    def compose(self) -> ComposeResult:
        (headline, detail, yes), key = self._words, f"bold {tui_of(self).palette.accent}"
        answers = ("y", key), f" {yes}    ", ("n", key), " cancel"
        with VerticalScroll(classes="dialog"):
            yield Static(Text.assemble((headline, "bold"), f"\n\n{detail}\n\n", *answers))


class LineEditor(ModalScreen[str | None]):
    """Its result is the line, or None if the user has cancelled."""

    AUTO_FOCUS = "Input"
    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape", "dismiss(None)")]

    def __init__(self, headline: str, line: str) -> None:
        super().__init__()
        self._headline, self._line = headline, line

    def compose(self) -> ComposeResult:
        with VerticalScroll(classes="dialog") as dialog:
            dialog.border_title = self._headline
            dialog.border_subtitle = "enter to keep, esc to cancel"
            yield Input(self._line, select_on_focus=False)

    def on_input_submitted(self, event: Input.Submitted) -> None:
        self.dismiss(event.value)


class WholeText(ModalScreen[None]):
    """An agent's text, which scrolls if it is long."""

    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape,q,enter,w", "dismiss")]

    def __init__(self, heading: str, text: str) -> None:
        super().__init__()
        self._heading, self._text = heading, text

    def compose(self) -> ComposeResult:
        with VerticalScroll(classes="dialog") as dialog:
            dialog.border_title, dialog.border_subtitle = self._heading, "↑↓ scroll · esc to close"
            yield Static(Text("\n".join(asked_lines(self._text))))
