"""The screen on which one session is read."""

from collections.abc import Sequence
from typing import ClassVar

from rich.text import Text
from textual import on, work
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.widgets import Input

from ccwatch_cli.tui import look
from ccwatch_cli.tui.actions import ATTACH_HINT, SessionScreen
from ccwatch_cli.tui.listing import as_typed
from ccwatch_cli.tui.look import Palette
from ccwatch_cli.tui.reading.layout import marks_of
from ccwatch_cli.tui.reading.links import LinkChoice, summary_of
from ccwatch_cli.tui.reading.transcript import Transcript
from ccwatch_cli.tui.row import ListRow
from ccwatch_cli.tui.widgets import Panel, SearchBar, tui_of
from watchd.api.history import MatchInfo, Search, Show

_KEYS = (
    ("esc", "back"),
    ("r", "resume"),
    ("/", "search"),
    ("t", "tools"),
    ("o", "new tab"),
    ("c", "copy"),
    ("b", "bookmark"),
    ("?", "help"),
)


class SessionReader(SessionScreen):
    """One session's messages, with a search within them."""

    AUTO_FOCUS = "Transcript"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("escape,q,left,h", "back"),
        Binding("n", "match(1)"),
        Binding("N", "match(-1)"),
        Binding("t", "tools"),
        Binding("l", "links"),
    ]

    def __init__(self, session: ListRow, query: str) -> None:
        """A session that a search found opens at its best match."""
        super().__init__()
        self.transcript = Transcript(session)
        self._bar = SearchBar("Search this session", query)
        self._matches: list[int] = []
        self._lacks_matches = session.match_count > len(session.matches)
        if session.matches:
            self._take_matches(session.matches, [each["sequence"] for each in session.matches])
            self.transcript.found = session.matches[0]["sequence"]

    def compose(self) -> ComposeResult:
        yield Panel(self._draw_head, id="head")
        yield self._bar
        yield self.transcript
        yield Panel(self._draw_keys, id="keys")

    def on_mount(self) -> None:
        if self._lacks_matches:  # The list asks for only a few of each session.
            self._search(jump=False)

    def on_transcript_changed(self) -> None:
        self.redraw()

    async def subject(self) -> ListRow:
        return self.transcript.session

    def action_back(self) -> None:
        if self._bar.display:
            self._close_search()
        else:
            self.app.pop_screen()

    def action_search(self) -> None:
        self._bar.display = True
        self._bar.box.select_all()
        self.set_focus(self._bar.box)

    def action_match(self, steps: int) -> None:
        if self._matches:
            at = self._match_number + steps
            self.transcript.go_to_match(self._matches[at % len(self._matches)])

    def action_tools(self) -> None:
        self.transcript.with_tools = not self.transcript.with_tools
        self.transcript.lay_out_again()

    @work
    async def action_links(self) -> None:
        if not (links := self.transcript.related):
            self.say("This session has no parent, subagent or origin.")
        elif name := await self.app.push_screen_wait(LinkChoice(links)):
            with self.reporting():
                shown = await tui_of(self).client.call(Show(name, last=0, brief=True))
                self.app.push_screen(SessionReader(ListRow.of_session(shown["session"]), ""))

    @on(Input.Submitted)
    def _close_search(self) -> None:
        self.set_focus(self.transcript)
        self._bar.display = False

    @on(Input.Changed)
    def _take_query(self) -> None:
        if self._bar.display:
            self._search(jump=True)

    @work(exclusive=True)
    async def _search(self, *, jump: bool) -> None:
        found, name = [], self.transcript.session.session_id
        with self.reporting():
            if query := as_typed(self._bar.box.value):
                search = Search(query, session=name, limit=1, with_sequences=True)
                found = (await tui_of(self).client.call(search))["sessions"]
        matches, sequences = (found[0]["matches"], found[0]["sequences"]) if found else ([], [])
        self._take_matches(matches, sequences)
        if jump and matches:
            self.transcript.go_to_match(matches[0]["sequence"])
        elif jump:
            self.transcript.lay_out_again()
        self.redraw()

    def _take_matches(self, matches: Sequence[MatchInfo], sequences: list[int]) -> None:
        self._matches = sorted(sequences)
        self.transcript.marked = marks_of(matches, as_typed(self._bar.box.value))

    @property
    def _match_number(self) -> int:
        found = self.transcript.found
        return self._matches.index(found) if found in self._matches else 0

    def _draw_head(self, width: int, _: int, palette: Palette) -> list[Text]:
        transcript, listing = self.transcript, tui_of(self).listing
        name = transcript.session.session_id
        session = listing.up_to_date(transcript.session)
        title = Text.assemble(
            ("★ " if name in listing.saved else "", palette.yellow),
            (look.title_of(session), "bold"),
        )
        place = Text(style=palette.faint)
        if name in listing.live and transcript.is_at_end:
            place.append("  following", palette.green)
        if transcript.total:
            place.append(f"  {transcript.position:,} / {transcript.total:,}")
        found = "  no match" if as_typed(self._bar.box.value) else ""
        if count := len(self._matches):
            found = f"  match {self._match_number + 1} of {count}"
        who, where = look.facts_of(session, palette)
        saved = Text("saved", palette.yellow) if name in listing.saved else None
        facts = look.joined((who, saved, *summary_of(transcript.related), where), palette)
        lines = (title, place), (facts, Text(found, palette.yellow))
        return [Text.assemble(" ", look.spread(*line, width - 2)) for line in lines]

    def _draw_keys(self, width: int, _: int, palette: Palette) -> list[Text]:
        keys = [_KEYS[0], ("n N", "matches"), *_KEYS[1:]] if self._matches else list(_KEYS)
        live = tui_of(self).listing.live.get(self.transcript.session.session_id)
        if live and live.state == "blocked":
            keys.insert(1, ATTACH_HINT)
        if self.transcript.related:
            keys.insert(1, ("l", "related"))
        if self.focused is self._bar.box:
            keys = [("enter", "done")]
        return [look.hints(keys, width, palette)]
