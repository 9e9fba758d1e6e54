"""What the screens share, and are made of. Each widget draws only the lines in sight."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import cast

from rich.console import Console
from rich.segment import Segment
from rich.text import Text
from textual.app import App, ComposeResult
from textual.containers import Horizontal
from textual.dom import DOMNode
from textual.geometry import Region, Size
from textual.reactive import Reactive
from textual.strip import Strip
from textual.widget import Widget
from textual.widgets import Input

from ccwatch_cli.output import plain
from ccwatch_cli.tui.listing import SessionLister
from ccwatch_cli.tui.look import Palette, palette_for
from watchd.settings.config import Settings

_QUERY_CHARACTERS = 1000
#: It only resolves styles and wraps lines.
CONSOLE = Console(color_system="truecolor", markup=False, emoji=False, highlight=False)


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


def wrapped(text: Text, width: int) -> list[Text]:
    return list(text.wrap(CONSOLE, max(1, width)))


@lru_cache(maxsize=4)  # It is asked for each line.
def notice(headline: str, advice: str, size: Size, palette: Palette) -> list[Text]:
    """Centred, for a place that has nothing to show."""
    texts = Text(plain(headline), "bold"), Text(), Text(plain(advice), palette.faint)
    lines = [line for text in texts for line in wrapped(text, min(60, size.width - 4))]
    centred = [Text.assemble(" " * ((size.width - line.cell_len) // 2), line) for line in lines]
    return [Text()] * ((size.height - len(lines)) // 3) + centred


class Lines(Widget):
    """With no border or padding, it can skip Textual's slow styling of each line."""

    ALLOW_SELECT = False

    def line_at(self, y: int, palette: Palette) -> Text:
        raise NotImplementedError

    def render_lines(self, crop: Region) -> list[Strip]:
        palette, style = tui_of(self).palette, self.rich_style
        strips = []
        for y in crop.line_range:
            line = self.line_at(y, palette)
            own = style + CONSOLE.get_style(line.style)
            strip = Strip(Segment.apply_style(line.render(CONSOLE), own))
            strips.append(strip.crop_extend(crop.x, crop.right, own))
        if self.app.no_color:
            for each in self.get_line_filters():
                strips = [strip.apply_filter(each, self.background_colors[1]) for strip in strips]
        return strips


class Panel(Lines):
    """Lines that ``draw`` makes from the width, the height and the palette."""

    def __init__(self, draw: Callable[[int, int, Palette], Sequence[Text]], *, id: str) -> None:
        super().__init__(id=id)
        self._draw = draw
        self._lines: Sequence[Text] = ()
        self._drawn_for: object = None

    def redraw(self) -> None:
        self._drawn_for = None
        self.refresh()

    def render_lines(self, crop: Region) -> list[Strip]:
        width, height = self.size
        if (setting := (width, height, tui_of(self).palette)) != self._drawn_for:
            self._lines, self._drawn_for = self._draw(*setting), setting
        return super().render_lines(crop)

    def line_at(self, y: int, palette: Palette) -> Text:
        return self._lines[y] if y < len(self._lines) else Text()


class SearchBar(Horizontal):
    """A slash, and the box in which a query is typed."""

    def __init__(self, placeholder: str, value: str) -> None:
        super().__init__(id="search")
        self.box = _Box(placeholder=placeholder, select_on_focus=False, compact=True)
        self.box.cursor_blink = False
        # Set in the usual way, a value needs a screen, and there may be none yet.
        self.box.set_reactive(Input.value, plain(value)[:_QUERY_CHARACTERS])

    def on_mount(self) -> None:
        self.box.action_end()

    def compose(self) -> ComposeResult:
        yield Panel(lambda _, __, palette: [Text(" /", f"bold {palette.accent}")], id="slash")
        yield self.box


class _Box(Input):
    # Otherwise each key lays the whole screen out again, and redraws the list before its results.
    virtual_size = Reactive(Size(0, 0), layout=False)

    def replace(self, text: str, start: int, end: int) -> None:
        """What is pasted may hold escapes, or a whole file."""
        room = _QUERY_CHARACTERS - len(self.value) + abs(end - start)
        super().replace(plain(text[:room]), start, end)
