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

from ccwatch_cli.tui.look import Palette
from ccwatch_cli.tui.reading.layout import Layout
from ccwatch_cli.tui.row import ListRow
from ccwatch_cli.tui.widgets import Lines, notice, tui_of
from ccwatch_cli.views.related import Link, related_to
from watchd.api.history import MessageInfo, Show, ShowResult
from watchd.errors import WatchError

_PAGE = 12
#: When a session changes, at most so many of the messages near the place are read again.
_RENEWED = 96
_FOLLOW_SECONDS, _LOOK_SECONDS = 0.3, 2.0
_READABLE_CELLS = 120


class _Block(NamedTuple):
    sequence: int
    message: MessageInfo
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
        self.related: list[Link] = []
        #: The total and the time of the last change, as the window has them.
        self._revision: tuple[int, str | None] | None = None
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
                    sequence = None
                elif await self._grow():
                    continue
                is_open = bool(self._blocks)
            except WatchError as error:
                self._empty_notice = "Nothing to read", str(error)
                self.refresh()
            is_live = self.session.session_id in tui_of(self).listing.live
            with suppress(TimeoutError):
                async with asyncio.timeout(_FOLLOW_SECONDS if is_live else _LOOK_SECONDS):
                    await self._scrolled.wait()

    async def _open(self, sequence: int | None, *, to_match: bool) -> None:
        await self._fill(sequence, _PAGE, [])
        self._scroll_to_line(self._line_of(sequence, to_match=to_match))

    async def _renew(self) -> None:
        """A late result, a rewind or a rewritten file changes messages that are shown already."""
        size, top = min(len(self._blocks) + _PAGE, _RENEWED), self._block_at(self.scroll_offset.y)
        near = [block.sequence for block in self._blocks[max(0, top - size // 2) :][:size]]
        # Hidden tool text that a search found comes only if it is asked for.
        centre = self.found if self.found in near else self._blocks[top].sequence
        await self._fill(None if self.is_at_end else centre, size, self._blocks)

    async def _fill(self, sequence: int | None, size: int, known: Sequence[_Block]) -> None:
        """Replaces the window. If some blocks are ``known``, the place in sight stays."""
        last = size if sequence is None else None
        answer = await self._ask(replace(self._show, last=last, around=sequence, context=size // 2))
        messages = answer["messages"]
        blocks = await self._lay_out(messages, known)
        was_at_end, place = self.is_at_end, self._place if known else None
        # A tool's text that a search found comes even when tools are hidden, and is not counted.
        uncounted = 0 if self.with_tools else sum(each["role"] == "tool" for each in messages)
        self._first, self.total = answer.get("offset", 0), answer["total"] - uncounted
        self._end = (answer.get("next_offset") or answer["total"]) - uncounted
        self._revision = self.total, answer["session"]["updated_at"]
        self._empty_notice = "No messages yet", "They appear here as they are written."
        self._set_blocks(blocks)
        if place and was_at_end:
            self._scroll_to_line(len(self._lines))
        elif place:
            self._scroll_to_line(self._line_of(place[0], to_match=False) + place[1])
        if blocks:  # They may not fill the screen.
            self._scrolled.set()

    async def _grow(self) -> bool:
        """Whether the window has changed."""
        margin = 2 * self.size.height
        if is_earlier := bool(self._first and self.scroll_y < margin):
            first = max(0, self._first - _PAGE)
            answer = await self._ask(replace(self._show, offset=first, limit=self._first - first))
        elif self.max_scroll_y - self.scroll_y < margin:
            answer = await self._ask(replace(self._show, offset=self._end, limit=_PAGE))
        else:
            return False
        if (answer["total"], answer["session"]["updated_at"]) != self._revision:
            await self._renew()
            return False
        blocks = await self._lay_out(answer["messages"], [])
        was_at_end, top = self.is_at_end, self.scroll_offset.y
        if is_earlier:
            self._first, top = first, top + sum(len(block.lines) for block in blocks)
            self._set_blocks(blocks + self._blocks)
            self._scroll_to_line(len(self._lines) if was_at_end else top)
        elif blocks:
            self._end += len(blocks)
            self._set_blocks(self._blocks + blocks)
        return bool(blocks)

    @property
    def _show(self) -> Show:
        return Show(self.session.session_id, tools=self.with_tools, brief=True)

    @property
    def _layout(self) -> Layout:
        return Layout(self.session, self._width, tui_of(self).palette, self.marked, self.with_tools)

    @property
    def _place(self) -> tuple[int, int]:
        """The sequence of the first message in sight, and how many of its lines are above."""
        sequence = self._blocks[self._block_at(self.scroll_offset.y)].sequence
        return sequence, self.scroll_offset.y - self._line_of(sequence, to_match=False)

    async def _ask(self, show: Show) -> ShowResult:
        answer = await tui_of(self).client.call(show)
        self.session = ListRow.of_session(answer["session"])
        if (related := related_to(answer["session"])) != self.related:
            self.related = related
            self.post_message(self.Changed())
        return answer

    async def _lay_out(
        self, messages: Sequence[MessageInfo], known: Sequence[_Block]
    ) -> list[_Block]:
        layout, by_sequence = self._layout, {block.sequence: block for block in known}

        def lay_out(message: MessageInfo) -> _Block:
            sequence = message["sequence"]
            if (block := by_sequence.get(sequence)) and block.message == message:
                return block
            return _Block(sequence, message, layout.lines_of(message, whole=sequence == self.found))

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
        return start + self._layout.line_of_match(own) - self.size.height // 3
