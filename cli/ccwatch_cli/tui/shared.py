"""What all screens and widgets share."""

from typing import cast

from textual.app import App
from textual.dom import DOMNode

from ccwatch_cli.tui.listing import SessionLister
from ccwatch_cli.tui.look import palette_for
from watchd.settings.config import Settings


class BaseTui(App[list[str]]):
    """The application without its screens. Its result is the arguments for ``ccwatch resume``."""

    def __init__(self, listing: SessionLister, settings: Settings) -> None:
        super().__init__()
        self.client = listing.client
        self.listing = listing
        self.settings = settings
        self.palette = palette_for(settings.theme)


def tui_of(node: DOMNode) -> BaseTui:
    return cast(BaseTui, node.app)
