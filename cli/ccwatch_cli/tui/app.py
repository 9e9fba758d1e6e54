"""The application: its themes, and its first screen."""

from typing import ClassVar

from textual.binding import Binding, BindingType

from ccwatch_cli.tui.browser import Browser
from ccwatch_cli.tui.dialogs import Help
from ccwatch_cli.tui.listing import SessionLister
from ccwatch_cli.tui.look import DARK, LIGHT
from ccwatch_cli.tui.widgets import BaseTui
from watchd.settings.config import Settings


class Tui(BaseTui):
    """The terminal UI."""

    TITLE = "ccwatch"
    CSS_PATH = "tui.tcss"
    ENABLE_COMMAND_PALETTE = False
    BINDINGS: ClassVar[list[BindingType]] = [Binding("ctrl+c", "quit", priority=True)]

    def __init__(self, listing: SessionLister, settings: Settings, query: str = "") -> None:
        super().__init__(listing, settings)
        self._first_query = query
        for palette in (DARK, LIGHT):
            self.register_theme(palette.theme)
        self.theme = self.palette.name

    def get_default_screen(self) -> Browser:
        return Browser(self.listing, self._first_query)

    def action_help(self) -> None:
        self.push_screen(Help())

    def action_change_palette(self) -> None:
        self.palette = LIGHT if self.palette is DARK else DARK
        self.theme = self.palette.name
