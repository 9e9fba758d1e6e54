"""The application: what its screens share."""

from typing import ClassVar

from textual.app import App
from textual.binding import Binding, BindingType

from ccwatch_cli.tui.backend import Backend
from ccwatch_cli.tui.browser import Browser
from ccwatch_cli.tui.catalogue import Catalogue
from ccwatch_cli.tui.dialogs import Help
from ccwatch_cli.tui.look import DARK, LIGHT, palette_for
from watchd.settings.config import Settings


class Tui(App[list[str]]):
    """Its result, if any, is the arguments for ``ccwatch resume``."""

    TITLE = "ccwatch"
    CSS_PATH = "tui.tcss"
    ENABLE_COMMAND_PALETTE = False
    BINDINGS: ClassVar[list[BindingType]] = [Binding("ctrl+c", "quit", priority=True)]

    def __init__(
        self, backend: Backend, catalogue: Catalogue, settings: Settings, query: str = ""
    ) -> None:
        super().__init__()
        self.backend = backend
        self.catalogue = catalogue
        self.settings = settings
        self.palette = palette_for(settings.theme)
        self._first_query = query
        for palette in (DARK, LIGHT):
            self.register_theme(palette.theme)
        self.theme = self.palette.name

    def get_default_screen(self) -> Browser:
        return Browser(self.catalogue, self._first_query)

    def action_help(self) -> None:
        self.push_screen(Help())

    def action_change_palette(self) -> None:
        self.palette = LIGHT if self.palette is DARK else DARK
        self.theme = self.palette.name
