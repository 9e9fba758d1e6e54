"""The first screen: the list, its search and its preview."""

import asyncio
from contextlib import suppress
from importlib import import_module
from itertools import count
from typing import ClassVar, Literal

from rich.text import Text
from textual import events, on, work
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal
from textual.widgets import Input

from ccwatch_cli.output import plain
from ccwatch_cli.tui import captions, look, preview
from ccwatch_cli.tui.actions import SessionScreen
from ccwatch_cli.tui.listing import RowPage, SessionLister, as_typed
from ccwatch_cli.tui.look import Palette
from ccwatch_cli.tui.row import ListRow
from ccwatch_cli.tui.rows import LINES_PER_HIT, Rows
from ccwatch_cli.tui.widgets import Panel, SearchBar
from watchd.api.history import MessageInfo, Show
from watchd.errors import WatchError

_LIVE_SECONDS = 1.0
#: Sessions that no process is seen to hold change too, but asking for them costs more.
_LOOKS_PER_RELOAD = 5
_PREVIEW_AFTER_SECONDS = 0.05  # A held arrow key passes many sessions.
_PREVIEW_FROM_COLUMNS = 110


class Browser(SessionScreen):
    """The list of sessions, which keeps itself fresh."""

    AUTO_FOCUS = "Rows"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("enter,right,l", "read"),
        Binding("escape", "clear"),
        Binding("p", "only_here"),
        Binding("s", "only('saved')"),
        Binding("S", "only('deleted')"),
        Binding("q", "app.quit"),
        # These reach the list while the search box has the keys.
        Binding("up", "move(-1)"),
        Binding("down", "move(1)"),
    ]

    def __init__(self, listing: SessionLister, query: str) -> None:
        super().__init__()
        self.listing = listing
        self.rows = Rows(listing.project)
        self._bar = SearchBar("Search every conversation", query)
        self.box = self._bar.box
        listing.query = self.box.value
        self._page = RowPage([])
        #: The page whose successor has been asked for, or is not wanted.
        self._continued = self._page
        self._listed = asyncio.Event()
        self._previewed: ListRow | None = None
        self._last_words: list[MessageInfo] = []
        self._preview = Panel(self._draw_preview, id="preview")
        self._notice = Panel(self._draw_notice, id="notice")
        self._keys = Panel(self._draw_keys, id="keys")

    def compose(self) -> ComposeResult:
        yield Panel(self._draw_top, id="top")
        yield self._bar
        with Horizontal(id="body"):
            yield self.rows
            yield self._preview
        yield self._notice
        yield self._keys

    def on_mount(self) -> None:
        self._list_anew()
        self._keep_fresh()

    def on_resize(self, event: events.Resize) -> None:
        self.listing.search_page = min(100, event.size.height // LINES_PER_HIT + 1)
        self._fit_preview()

    def on_screen_resume(self) -> None:
        if self.rows.rows:
            self._show(stay=True)

    async def subject(self) -> ListRow | None:
        """A key may be pressed before the results of the one before it have come."""
        await self._listed.wait()
        return self.rows.current

    def note_bookmark(self) -> None:
        self._show(stay=True)

    @on(Input.Submitted)
    @on(Rows.Chosen)
    def action_read(self) -> None:
        self._take_query()
        self._read()

    @work(exclusive=True, group="read")
    async def _read(self) -> None:
        if (session := await self.subject()) and self.is_active:
            # Markdown and its highlighter are slow to load.
            from ccwatch_cli.tui.reading.reader import SessionReader

            self.rows.focus()
            query = self.listing.query if session.matches else ""
            self.app.push_screen(SessionReader(session, query))

    def action_search(self) -> None:
        self.set_focus(self.box)

    def action_clear(self) -> None:
        self.box.value = ""
        self.set_focus(self.rows)

    def action_move(self, steps: int) -> None:
        self.rows.action_move(steps)

    def action_only_here(self) -> None:
        if self.listing.project is None:
            self.say("This directory was deleted, so it is in no project.", failed=True)
            return
        self.listing.here = not self.listing.here
        self._list_anew()

    def action_only(self, kind: Literal["saved", "deleted"]) -> None:
        self.listing.only = None if self.listing.only == kind else kind
        self._list_anew()

    @on(Input.Changed)
    def _take_query(self) -> None:
        before, self.listing.query = self.listing.query, self.box.value
        if as_typed(before) != as_typed(self.box.value):
            self._list_anew()

    def _list_anew(self) -> None:
        self.workers.cancel_group(self, "more")
        self._continued = self._page
        self._listed.clear()
        self._list()

    @work(exclusive=True, group="list")
    async def _list(self) -> None:
        self._page = await self.listing.first_page()
        self._listed.set()
        self._show(stay=False)

    @work(exclusive=True, group="more")
    async def _list_more(self, offset: int) -> None:
        with self.reporting():
            page = await self.listing.page(offset)
            rows, live = self._page.rows + page.rows, self._page.indexed_live
            self._page = page._replace(rows=rows, indexed_live=live)
            self._show(stay=True)

    @work(group="fresh")
    async def _keep_fresh(self) -> None:
        await self._listed.wait()
        await self._note_saved()
        # So that the first Enter is quick.
        await asyncio.to_thread(import_module, "ccwatch_cli.tui.reading.reader")
        for looks in count(1):
            await asyncio.sleep(_LIVE_SECONDS)
            is_due = looks % _LOOKS_PER_RELOAD == 0
            with suppress(WatchError):  # The list meets the same error, and shows it.
                has_changed = await self.listing.refresh_live()
                if self.is_current and (has_changed or is_due or not self._is_whole):
                    await self._refresh()
            if is_due:
                await self._note_saved()

    async def _note_saved(self) -> None:
        with suppress(WatchError):
            if await self.listing.refresh_saved():
                self._show(stay=True)

    @property
    def _is_whole(self) -> bool:
        return not (self._page.caveat or self._page.error)

    async def _refresh(self) -> None:
        """Results that are whole stay as they are, so that none moves under the cursor."""
        await self._listed.wait()
        page = self._page
        if self.listing.is_latest or not self._is_whole:
            fresh = await self.listing.first_page()
            if page is not self._page or not self._listed.is_set():
                return
            self._page = fresh.continued_by(page)
        self._show(stay=True)

    def _show(self, *, stay: bool) -> None:
        if not self._listed.is_set():  # The rows at hand answer another question.
            return
        self.rows.empty_notice = captions.empty_notice(self.listing, self._page)
        self.rows.show(self.listing.arrange(self._page), stay=stay)
        self._notice.display = bool(self.rows.rows) and not self._is_whole
        self._fit_preview()
        self.redraw()

    def _fit_preview(self) -> None:
        has_room = self.app.size.width >= _PREVIEW_FROM_COLUMNS
        self._preview.display = has_room and bool(self.rows.rows)
        self._follow_cursor()

    @on(Rows.Moved)
    def _follow_cursor(self) -> None:
        page = self._page
        if page.next_offset and self.rows.is_near_end and page is not self._continued:
            self._continued = page
            self._list_more(page.next_offset)
        row, before = self.rows.current, self._previewed
        if self._preview.display and row and not row.matches and row != before:
            if not before or row.session_id != before.session_id:
                self._last_words = []
            self._previewed = row
            self._fetch_last_words(row)
        self._preview.redraw()
        self._keys.redraw()

    @work(exclusive=True, group="preview")
    async def _fetch_last_words(self, row: ListRow) -> None:
        await asyncio.sleep(_PREVIEW_AFTER_SECONDS)
        show = Show(
            row.session_id,
            last=preview.MESSAGES,
            characters=preview.CHARACTERS,
            brief=True,
        )
        with suppress(WatchError):  # It may have had no prompt yet.
            self._last_words = (await self.listing.client.call(show))["messages"]
            self._preview.redraw()

    def _draw_top(self, width: int, _: int, palette: Palette) -> list[Text]:
        return [captions.top_line(self.listing, self._page, len(self.rows.rows), width, palette)]

    def _draw_preview(self, width: int, height: int, palette: Palette) -> list[Text]:
        row = self.rows.current
        if row is None:
            return []
        lines = preview.preview(row, self._last_words, width - 4, height, palette)
        lines += [Text()] * height
        return [Text.assemble(("│  ", palette.line), line) for line in lines[:height]]

    def _draw_notice(self, width: int, _: int, palette: Palette) -> list[Text]:
        text = plain(self._page.error or self._page.caveat or "")
        return [look.fitted(Text(f" {text}", palette.yellow), width)]

    def _draw_keys(self, width: int, _: int, palette: Palette) -> list[Text]:
        keys = captions.keys_for(self.listing, self.rows.current)
        is_typing = self.focused is self.box
        return [look.hints(captions.TYPING_KEYS if is_typing else keys, width, palette)]
