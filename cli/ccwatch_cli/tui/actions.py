"""What can be done to a session, from the list and from the reader."""

import asyncio
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import ClassVar

from textual import events, on, work
from textual.app import SuspendNotSupported
from textual.binding import Binding, BindingType
from textual.notifications import SeverityLevel
from textual.screen import Screen
from textual.widgets import Input

from ccwatch_cli.output import plain
from ccwatch_cli.tui import clipboard
from ccwatch_cli.tui.dialogs import Confirmation, LineEditor, WholeText
from ccwatch_cli.tui.row import ListRow
from ccwatch_cli.tui.widgets import Panel, tui_of
from ccwatch_cli.views import tags
from ccwatch_cli.workers.attach import command_for_here, describe_place
from watchd.api import bookmarks as api
from watchd.api.bookmarks import Resume, ResumeResult
from watchd.api.workers import Attach
from watchd.errors import Unavailable, WatchError
from watchd.workers import tabs

_LONG_SECONDS = 15.0
ATTACH_HINT = ("a", "go to terminal")


class SessionScreen(Screen[None]):
    """A screen whose keys act on one session, its ``subject``."""

    BINDINGS: ClassVar[list[BindingType]] = [
        # Taken before the next key is, or the start of a quickly typed query would be lost.
        Binding("slash", "search", priority=True),
        Binding("a", "act('attach')"),
        Binding("w", "act('why')"),
        Binding("r", "act('resume')"),
        Binding("f", "act('fork')"),
        Binding("o", "act('open')"),
        Binding("c", "act('copy')"),
        Binding("b", "act('bookmark')"),
        Binding("number_sign", "act('tag')"),
        Binding("x", "act('delete')"),
        Binding("d", "app.change_palette"),
        Binding("question_mark", "app.help"),
    ]

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return not (action == "search" and isinstance(self.focused, Input))

    async def subject(self) -> ListRow | None:
        raise NotImplementedError

    def note_bookmark(self) -> None:
        self.redraw()

    @on(events.DescendantFocus)
    def redraw(self) -> None:
        for panel in self.query(Panel):
            panel.redraw()

    def say(self, text: str, *, failed: bool = False, seconds: float = 4.0) -> None:
        self.app.clear_notifications()
        severity: SeverityLevel = "error" if failed else "information"
        timeout = _LONG_SECONDS if failed else seconds
        self.notify(plain(text), severity=severity, timeout=timeout, markup=False)

    @contextmanager
    def reporting(self) -> Iterator[None]:
        try:
            yield
        except WatchError as error:
            self.say(str(error), failed=True)

    @work
    async def action_act(self, action: str) -> None:
        if (session := await self.subject()) is None:
            return
        with self.reporting():
            if action == "bookmark":
                await self._bookmark(session)
            elif action == "attach":
                await self._go_to_terminal(session)
            elif action in ("tag", "delete"):
                await self._change_bookmark(session, action)
            elif action == "why":
                self._show_trouble(session)
            elif action == "copy":
                await self._copy(session)
            else:
                await self._resume(session, fork=action == "fork", in_tab=action == "open")

    def _show_trouble(self, session: ListRow) -> None:
        row = tui_of(self).listing.up_to_date(session)
        if row.trouble:
            heading = "What it asks" if row.state == "blocked" else "Why it failed"
            self.app.push_screen(WholeText(heading, row.trouble))
        else:
            self.say("It asks nothing, and its last turn did not fail.")

    async def _go_to_terminal(self, session: ListRow) -> None:
        found = await tui_of(self).client.call(Attach(session.session_id, reveal=True))
        if command := command_for_here(found):
            with suppress(SuspendNotSupported):
                with self.app.suspend():  # The list comes back when the user detaches.
                    code = _run_here(command)
                if code == 0:
                    return
        self.say(describe_place("It", found), seconds=_LONG_SECONDS)

    async def _bookmark(self, session: ListRow) -> None:
        tui, name = tui_of(self), session.session_id
        if name in tui.listing.deleted:
            self._note(await tui.client.call(api.BookmarkUndelete(name)), "Bookmark brought back.")
            return
        saved = await tui.client.call(api.BookmarkSave(name))
        done = "Bookmark brought up to date." if name in tui.listing.saved else "Bookmarked."
        self._note(saved, " ".join([done, *saved.get("warnings", ())]))

    async def _change_bookmark(self, session: ListRow, action: str) -> None:
        tui, name = tui_of(self), session.session_id
        await tui.listing.refresh_saved()
        if action == "delete" and name in tui.listing.deleted:
            await self._purge(tui.listing.deleted[name])
        elif not (bookmark := tui.listing.saved.get(name)):
            self.say("This session has no bookmark. Press b to save it.", failed=True)
        elif action == "delete":
            await tui.client.call(api.BookmarkDelete(name, remove=True))
            await self._note_deletion("Bookmark deleted. Its files stay: S lists the deleted ones.")
        else:
            editor = LineEditor("Tags, with commas between", plain(", ".join(bookmark["tags"])))
            if (line := await tui.push_screen_wait(editor)) is not None:
                self._note(await tui.client.call(tags.change_to(bookmark, line)), "Tags changed.")

    async def _purge(self, deleted: api.BookmarkInfo) -> None:
        tui, is_last = tui_of(self), deleted["transcript_gone"]
        loss = "They are the only copy." if is_last else "The agent's own files stay."
        if await tui.push_screen_wait(Confirmation("Remove its saved files?", loss, "remove")):
            purge = api.BookmarkDelete(deleted["session_id"], purge=True, remove=True)
            await tui.client.call(purge)
            await self._note_deletion("Its saved files are removed.")

    def _note(self, bookmark: api.BookmarkInfo, outcome: str) -> None:
        tui_of(self).listing.note_saved(bookmark)
        self.note_bookmark()
        self.say(outcome)

    async def _note_deletion(self, outcome: str) -> None:
        await tui_of(self).listing.refresh_saved()
        self.note_bookmark()
        self.say(outcome)

    async def _copy(self, session: ListRow) -> None:
        if resume := await self._resume_command(session):
            self.app.copy_to_clipboard(line := resume["line"])
            await asyncio.to_thread(clipboard.copy, line)
            self.say(f"Copied: {line}")

    async def _resume(self, session: ListRow, *, fork: bool, in_tab: bool) -> None:
        tui = tui_of(self)
        if not (resume := await self._resume_command(session, fork=fork)):
            return
        if not fork and resume["is_open"]:
            question = Confirmation(
                "This session is open in another process",
                "Two agents in one session get in each other's way. A fork (f) does not.",
                "resume anyway",
            )
            if not await tui.push_screen_wait(question):
                return
        if not shutil.which(agent := resume["command"][0]):
            raise Unavailable(f"There is no `{agent}` on your PATH. Install it, or copy with c.")
        if not in_tab:
            flags = ["--fork"] if fork else ["--force"] if resume["is_open"] else []
            tui.exit([*flags, "--", resume["session_id"]])
            return
        where = resume["cwd"], tui.settings.new_tab, tui.client.home
        await asyncio.to_thread(tabs.open_tab, resume["command"], *where)
        self.say("Opened in a new tab.")

    async def _resume_command(self, session: ListRow, *, fork: bool = False) -> ResumeResult | None:
        """None if the user would rather not restore its transcript."""
        tui, name = tui_of(self), session.session_id
        try:
            return await tui.client.call(Resume(name, fork=fork, reveal=True))
        except WatchError as error:
            if not error.details.get("restorable"):
                raise
            name = error.details["session_id"]  # A subagent's is its parent's.
        question = Confirmation(
            "Its transcript is gone", "The bookmark has a copy. Nothing is overwritten.", "restore"
        )
        if not await tui.push_screen_wait(question):
            return None
        await tui.client.call(api.BookmarkRestore(name))
        return await tui.client.call(Resume(name, fork=fork, reveal=True))


def _run_here(command: list[str]) -> int:
    """It blocks the event loop, so that nothing is drawn over the command."""
    try:
        return subprocess.call(command)
    except OSError:
        return 1
