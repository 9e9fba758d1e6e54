"""Options that several commands have."""

import re
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

import click

from watchd.errors import WatchError
from watchd.util.wire import MAX_BODY_BYTES

F = TypeVar("F", bound=Callable[..., Any])


def together(*decorators: Callable[[F], F]) -> Callable[[F], F]:
    def apply(function: F) -> F:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return apply


def flag(name: str, text: str) -> Callable[[F], F]:
    return click.option(name, is_flag=True, help=text)


def limit_option(default: int, most: int = 1000) -> Callable[[F], F]:
    kind = click.IntRange(1, most)
    return click.option("--limit", type=kind, default=default, metavar="N", help="At most so many.")


def text_or_stdin(text: str) -> str:
    """For `-`, as much of standard input as shows whether it is over the limit."""
    if text != "-":
        return text
    return sys.stdin.buffer.read(MAX_BODY_BYTES + 1).decode(errors="surrogateescape")


def _project_names(context: click.Context, _: click.Parameter, typed: str) -> list[str]:
    from ccwatch_cli.wiring import call  # Only Tab needs these.
    from watchd.api.history import ListProjects

    with suppress(WatchError):
        found = call(ListProjects(hub=bool(context.params.get("hub"))))["projects"]
        names = (x["name"] for x in found if x["name"].lower().startswith(typed.lower()))
        # Bash puts a name on the command line as it is, with no quotes.
        return [name for name in names if re.fullmatch(r"[\w.+@-]+", name)]
    return []


COUNT = click.IntRange(0, 1_000_000)

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
reveal_option = click.option("--reveal", is_flag=True, help="Do not mask secrets.")
offset_option = click.option("--offset", type=COUNT, default=0, metavar="N", help="Skip so many.")
project_option = click.option(
    "--project",
    shell_complete=_project_names,
    help="A path, with all below it, or a project's name.",
)
provider_option = click.option("--provider", help="Only this agent's sessions.")
session_option = click.option("--session", metavar="SESSION", help="Only this session.")
after_option = click.option("--after", metavar="DATE", help="Such as 2026-03-14, 3h or yesterday.")
before_option = click.option("--before", metavar="DATE", help="A day means its start.")
hub_option = click.option("--hub", is_flag=True, help="Every machine's sessions, from the hub.")
hub_options: Callable[[Any], Any] = together(
    hub_option, click.option("--host", metavar="HOST", help="With --hub, only this machine's.")
)
