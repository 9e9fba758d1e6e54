"""A window on a session's messages, which grows at whichever end the user comes near."""

import asyncio
import re
from bisect import bisect_right
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import accumulate, takewhile
from typing import ClassVar, NamedTuple

from rich.text import Text
from textual import work
from textual.binding import Binding, BindingType
from textual.geometry import Size
from textual.message import Message
from textual.scroll_view import ScrollView

from ccwatch_cli.tui import prose
from ccwatch_cli.tui.look import Palette
from ccwatch_cli.tui.row import ListRow
from ccwatch_cli.tui.widgets import Lines, notice, tui_of
from watchd.api.history import MessageInfo, Show, ShowResult
from watchd.errors import WatchError

_PAGE = 12
_FOLLOW_SECONDS, _LOOK_SECONDS = 0.3, 2.0
_READABLE_CELLS = 120


class _Block(NamedTuple):
    sequence: int
    lines: list[Text]


class Transcript(Lines, ScrollView, can_focus=True):
    """The messages near the place that is being read, laid out as lines."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("up,k", "go(-1)"),
        Binding("down,j", "go(1)"),
        Binding("pageup", "page(-1)"),
        Binding("pagedown,space", "page(1)"),
        Binding("home,g", "read(0)"),
        Binding("end,G", "read(None)"),
    ]

    class Changed(Message):
        """The place in sight, or the number of messages."""

    def __init__(self, session: ListRow) -> None:
        super().__init__()
        self.session = session
        self.with_tools = False
        self.marked: re.Pattern[str] | None = None
        #: The sequence of the message that a search found.
        self.found: int | None = None
        self.total = 0
        self._blocks: list[_Block] = []
        self._lines: list[Text] = []
        #: The window, as offsets among all the messages.
        self._first = self._end = 0
        self._empty_notice = "", ""
        self._laid_out_for = 0
        self._scrolled = asyncio.Event()

    @property
    def is_at_end(self) -> bool:
        return self._end >= self.total and self.scroll_y >= self.max_scroll_y

    @property
    def position(self) -> int:
        """The number of the last message in sight."""
        bottom = self._block_at(self.scroll_offset.y + self.size.height - 1)
        return min(self.total, self._first + bottom + 1)

    def on_mount(self) -> None:
        self.app.theme_changed_signal.subscribe(self, lambda _: self.lay_out_again())

    def on_resize(self) -> None:
        if self._width != self._laid_out_for:
            self.lay_out_again()

    def watch_scroll_y(self, old_value: float, new_value: float) -> None:
        super().watch_scroll_y(old_value, new_value)
        self._scrolled.set()
        self.post_message(self.Changed())

    def action_go(self, lines: int) -> None:
        self._scroll_to_line(self.scroll_offset.y + lines)

    def action_page(self, pages: int) -> None:
        self.action_go(pages * max(1, self.size.height - 2))

    def action_read(self, sequence: int | None) -> None:
        self._read(sequence)

    def go_to_match(self, sequence: int) -> None:
        self.found = sequence
        self._read(sequence, to_match=True)

    def lay_out_again(self) -> None:
        if not self._blocks:
            self._read(self.found, to_match=True)
        elif self.is_at_end:
            self._read(None)
        else:
            self._read(self._blocks[self._block_at(self.scroll_offset.y)].sequence)

    def line_at(self, y: int, palette: Palette) -> Text:
        lines = self._lines or notice(*self._empty_notice, self.size, palette)
        return lines[at] if (at := self.scroll_offset.y + y) < len(lines) else Text()

    @property
    def _width(self) -> int:
        return min(_READABLE_CELLS, self.size.width - 2)

    @work(exclusive=True)
    async def _read(self, sequence: int | None, *, to_match: bool = False) -> None:
        """From that message, or the end. Only this changes the window, so pages cannot cross."""
        self._laid_out_for, is_open = self._width, False
        while True:
            self._scrolled.clear()
            try:
                if not is_open:
                    await self._open(sequence, to_match=to_match)
                    is_open, sequence = bool(self._blocks), None
                elif await self._grow():
                    continue
                elif self._end > self.total:  # The transcript was rewritten.
                    is_open = False
                    continue
            except WatchError as error:
                self._empty_notice = "Nothing to read", str(error)
                self.refresh()
            is_live = self.session.session_id in tui_of(self).listing.live
            with suppress(TimeoutError):
                async with asyncio.timeout(_FOLLOW_SECONDS if is_live else _LOOK_SECONDS):
                    await self._scrolled.wait()

    async def _open(self, sequence: int | None, *, to_match: bool) -> None:
        last = _PAGE if sequence is None else None
        answer = await self._ask(replace(self._show, last=last, around=sequence))
        messages = answer["messages"]
        blocks = await self._lay_out(messages)
        # A tool's text that a search found comes even when tools are hidden, and is not counted.
        uncounted = 0 if self.with_tools else sum(each["role"] == "tool" for each in messages)
        self._first, self.total = answer.get("offset", 0), answer["total"] - uncounted
        self._end = (answer.get("next_offset") or answer["total"]) - uncounted
        self._empty_notice = "No messages yet", "They appear here as they are written."
        self._set_blocks(blocks)
        self._scroll_to_line(self._line_of(sequence, to_match=to_match))
        if blocks:  # They may not fill the screen.
            self._scrolled.set()

    async def _grow(self) -> bool:
        """Whether a page was added."""
        margin = 2 * self.size.height
        if self._first and self.scroll_y < margin:
            first = max(0, self._first - _PAGE)
            answer = await self._ask(replace(self._show, offset=first, limit=self._first - first))
            blocks = await self._lay_out(answer["messages"])
            was_at_end, self._first = self.is_at_end, first
            top = self.scroll_offset.y + sum(len(block.lines) for block in blocks)
            self._set_blocks(blocks + self._blocks)
            self._scroll_to_line(len(self._lines) if was_at_end else top)
            return True
        if self.max_scroll_y - self.scroll_y >= margin:
            return False
        answer = await self._ask(replace(self._show, offset=self._end, limit=_PAGE))
        blocks = await self._lay_out(answer["messages"])
        was_at_end, self.total = self.is_at_end, answer["total"]
        end = min(self.total, self._end + _PAGE)
        has_grown = end > self._end
        if was_at_end and end < self.total:  # Too much has come to go through it all.
            await self._open(None, to_match=False)
        elif has_grown:
            self._end = end
            self._set_blocks(self._blocks + blocks)
            if was_at_end:
                self._scroll_to_line(len(self._lines))
        self.post_message(self.Changed())
        return has_grown

    @property
    def _show(self) -> Show:
        return Show(self.session.session_id, context=_PAGE // 2, tools=self.with_tools, brief=True)

    async def _ask(self, show: Show) -> ShowResult:
        answer = await tui_of(self).client.call(show)
        self.session = ListRow.of_session(answer["session"])
        return answer

    async def _lay_out(self, messages: Sequence[MessageInfo]) -> list[_Block]:
        setting = self.session.provider, self._width, tui_of(self).palette, self.marked

        def lay_out(message: MessageInfo) -> _Block:
            whole = message["sequence"] == self.found
            return _Block(message["sequence"], prose.lines_of(message, *setting, whole=whole))

        return await asyncio.to_thread(lambda: list(map(lay_out, messages)))

    def _set_blocks(self, blocks: list[_Block]) -> None:
        self._blocks, self._lines = blocks, [line for block in blocks for line in block.lines]
        self.virtual_size = Size(0, len(self._lines))
        self.refresh()
        self.post_message(self.Changed())

    def _scroll_to_line(self, line: int) -> None:
        self.scroll_to(y=line, animate=False, immediate=True, force=True)

    def _block_at(self, line: int) -> int:
        ends = list(accumulate(len(block.lines) for block in self._blocks))
        return min(bisect_right(ends, line), len(ends) - 1)

    def _line_of(self, sequence: int | None, *, to_match: bool) -> int:
        """Where to scroll for that message, and within it for the first word found."""
        if sequence is None:
            return len(self._lines)
        # Sequences need not rise, and the message may be one that is not shown.
        later = (block.sequence for block in self._blocks if block.sequence >= sequence)
        nearest = min(later, default=None)
        before = takewhile(lambda block: block.sequence != nearest, self._blocks)
        start = sum(len(block.lines) for block in before)
        own = next((block.lines for block in self._blocks if block.sequence == sequence), [])
        if not (to_match and self.marked):
            return start
        marked = (at for at, line in enumerate(own) if at and self.marked.search(line.plain))
        return start + next(marked, 0) - self.size.height // 3
