"""The dialog in which a related session is chosen."""

from collections.abc import Sequence
from typing import ClassVar

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Vertical
from textual.screen import ModalScreen
from textual.widgets import OptionList

from ccwatch_cli.display import counted
from ccwatch_cli.output import plain
from ccwatch_cli.tui import look
from ccwatch_cli.views.related import Link

_WIDTH = 54


def summary_of(links: Sequence[Link]) -> list[str]:
    """For the reader's heading. A subagent's title is marked already."""
    relations = [link.relation for link in links]
    subagents = relations.count("subagent")
    parts = "forked from" in relations and "a fork", subagents and counted(subagents, "subagent")
    return [part for part in parts if part]


class LinkChoice(ModalScreen[str]):
    """Its result is the id of the session that was chosen, or None."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("escape,q", "dismiss"),
        Binding("j", "move(1)"),
        Binding("k", "move(-1)"),
    ]

    def __init__(self, links: Sequence[Link]) -> None:
        super().__init__()
        self._links = links

    def compose(self) -> ComposeResult:
        rows = (
            Text.assemble((f"{relation:<12}", "italic"), plain(title or name))
            for relation, name, title in self._links
        )
        with Vertical(classes="dialog") as dialog:
            dialog.border_title, dialog.border_subtitle = "Related sessions", "enter to read"
            yield OptionList(*(look.fitted(row, _WIDTH) for row in rows))

    def action_move(self, steps: int) -> None:
        options = self.query_one(OptionList)
        options.highlighted = ((options.highlighted or 0) + steps) % len(self._links)

    def on_option_list_option_selected(self, chosen: OptionList.OptionSelected) -> None:
        self.dismiss(self._links[chosen.option_index].session_id)
