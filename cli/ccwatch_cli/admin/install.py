"""``ccwatch install`` and ``ccwatch uninstall``."""

import re
from collections.abc import Callable
from typing import Any

import click

from ccwatch_cli.options import flag, json_option, together
from ccwatch_cli.output import Exit, emit, plain, say
from watchd.install.clients import MCP_CLIENTS
from watchd.settings.paths import Home
from watchd.util.wire import Json

_DONE = {"create": "created", "change": "changed", "delete": "deleted"}
_TOOL = re.compile(r"(?<=mcp__ccwatch__)\w+")
_AGENTS = f"AGENT is one of {', '.join(MCP_CLIENTS)}."


_options: Callable[[Any], Any] = together(
    click.argument("names", metavar="[AGENT]...", type=click.Choice(list(MCP_CLIENTS)), nargs=-1),
    flag("--project", "For this project, not for the user."),
    click.option("--print", "dry_run", is_flag=True, help="Show the changes, and make none."),
    json_option,
)


@click.command(epilog=_AGENTS)
@_options
@click.option(
    "--approval-hook/--no-approval-hook",
    default=None,
    help="Add or remove a hook that shows when Codex waits for an approval. Codex asks once "
    "whether you trust it.",
)
def install(**options: Any) -> int:
    """Register with the agents named, or with those found.

    Adds the MCP server, permission to call most of its tools, a short skill, and the hooks or
    extension that the agent needs. All else stays as it is.
    """
    from watchd.install import installer  # Help and completion do without its imports.

    return _run(installer.install, "already installed", **options)


@click.command(epilog=_AGENTS)
@_options
def uninstall(**options: Any) -> int:
    """Take back what install wrote, and no more."""
    from watchd.install import installer
    from watchd.install.autostart import Autostart

    code = _run(installer.uninstall, "nothing to take back", **options)
    if not any(options.values()):
        if Autostart(Home.locate()).program:
            say("The daemon's service is still enabled. `ccwatch daemon disable` removes it.")
        say(
            "To remove ccwatch too, run `ccwatch daemon stop` and uninstall the package ccwatchd. "
            f"Its index and bookmarks stay in {plain(Home.locate().path)}."
        )
    return code


def _run(
    act: Callable[..., Json],
    unchanged: str,
    names: tuple[str, ...],
    project: bool,
    dry_run: bool,
    as_json: bool,
    approval_hook: bool | None = None,
) -> int:
    from watchd.install.scopes import project_scope, user_scope

    scope = (project_scope() if project else user_scope())._replace(approval_hook=approval_hook)
    result = act(Home.locate(), scope, names, dry_run=dry_run)
    failed = [host for host in result["hosts"] if "error" in host]
    if as_json:
        emit(result)
    else:
        _show(result, unchanged)
    for host in failed:
        say(f"{host['title']}: {plain(host['message'])}", error=True)
    return Exit.ERROR if failed else 0


def _in_brief(details: list[str]) -> str:
    """Each approved tool has a detail of its own, and twenty of those would hide the others."""
    alike: dict[str, list[str]] = {}
    for detail in details:
        alike.setdefault(_TOOL.sub("TOOL", detail), []).append(detail)
    return ", ".join(f"{form} for {len(x)} tools" if x[1:] else x[0] for form, x in alike.items())


def _show(result: Json, unchanged: str) -> None:
    if not result["hosts"]:
        say(f"{unchanged.capitalize()}.")
    for host in result["hosts"]:
        summary = "left alone" if "error" in host else "" if host["changes"] else unchanged
        say(f"{host['title']}: {summary}".rstrip())
        for change in host["changes"]:
            path, action = plain(change["path"]), change["action"]
            if result["dry_run"]:
                say(f"  would {action} {path}")
            else:
                say(f"  {_DONE[action]} {path}: {plain(_in_brief(change['details']))}")
        for path, text in host.get("samples", {}).items():
            say(f"\n  For {plain(path)}:")
            _say_block(text, "    ", wrap=False)
        for note in host["notes"]:
            _say_block(note, "  ", wrap="\n" not in note)  # One of several lines has some to copy.
    if not result["dry_run"] and any(host["changes"] for host in result["hosts"]):
        say("Sessions that are running see this once they restart.")


def _say_block(text: str, indent: str, *, wrap: bool) -> None:
    for line in text.split("\n"):
        say((indent + plain(line)).rstrip(), wrap=wrap)
