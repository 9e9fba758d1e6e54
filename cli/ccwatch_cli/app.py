"""The group of all commands, each imported only when it is called."""

from collections.abc import Iterable, Mapping
from functools import partial
from importlib import import_module
from io import StringIO

import click

from ccwatch_cli.exits import exit_code_of
from ccwatch_cli.help import Formatter, Group
from ccwatch_cli.output import Exit, say
from watchd.version import __version__

#: Where each command is, by its heading in `--help`.
_SECTIONS = {
    "Waiting for agents": {
        "wait": "ccwatch_cli.waiting.wait:wait",
        "wake": "ccwatch_cli.waiting.wake:wake",
        "ps": "ccwatch_cli.waiting.ps:ps",
        "tail": "ccwatch_cli.waiting.tail:tail",
        "notify": "ccwatch_cli.waiting.notify:notify",
        "signal": "ccwatch_cli.waiting.signal:signal",
        "channels": "ccwatch_cli.waiting.channels:channels",
    },
    "Handing over work": {
        "run": "ccwatch_cli.workers.run:run",
        "ask": "ccwatch_cli.waiting.ask:ask",
        "inbox": "ccwatch_cli.waiting.ask:inbox",
        "ask-waiter": "ccwatch_cli.waiting.questions:ask_waiter",
        "answer": "ccwatch_cli.waiting.questions:answer",
        "attach": "ccwatch_cli.workers.attach:attach",
        "stop": "ccwatch_cli.workers.stop:stop",
    },
    "Finding and reading sessions": {
        "search": "ccwatch_cli.history.search:search",
        "recall": "ccwatch_cli.history.search:recall",
        "list": "ccwatch_cli.history.reading:list_sessions",
        "show": "ccwatch_cli.history.reading:show",
        "tui": "ccwatch_cli.tui:tui",
        "serve": "ccwatch_cli.admin.daemon:serve",
    },
    "Going back to a session": {
        "resume": "ccwatch_cli.history.resume:resume",
        "bookmark": "ccwatch_cli.history.bookmark:bookmark",
        "anchor": "ccwatch_cli.history.anchor:anchor",
        "recover": "ccwatch_cli.history.anchor:recover",
    },
    "The index": {
        "sync": "ccwatch_cli.history.maintenance:sync",
        "sources": "ccwatch_cli.history.maintenance:sources",
        "prune": "ccwatch_cli.history.maintenance:prune",
    },
    "Setting up": {
        "demo": "ccwatch_cli.demo:demo",
        "install": "ccwatch_cli.admin.install:install",
        "uninstall": "ccwatch_cli.admin.install:uninstall",
        "doctor": "ccwatch_cli.admin.doctor:doctor",
        "completion": "ccwatch_cli.admin.completion:completion",
        "daemon": "ccwatch_cli.admin.daemon:daemon",
        "hub": "ccwatch_cli.admin.hub:hub",
        "serve-mcp": "ccwatch_cli.admin.daemon:serve_mcp",
        "hook": "ccwatch_cli.admin.hook:hook",
    },
}
_COMMANDS = {name: place for section in _SECTIONS.values() for name, place in section.items()}

click.Context.formatter_class = Formatter


class _LazyGroup(Group):
    def sections(self, ctx: click.Context) -> Mapping[str, Iterable[str]]:
        return _SECTIONS

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        module, _, name = _COMMANDS[cmd_name].partition(":")
        command: click.Command = getattr(import_module(module), name)
        return command

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        try:
            return super().resolve_command(ctx, args)
        except click.NoSuchCommand as error:  # It suggests only commands that are loaded.
            raise click.NoSuchCommand(error.command_name, None, _COMMANDS, ctx) from None


@click.group(cls=_LazyGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, message="ccwatch %(version)s")
def ccwatch() -> None:
    """The way coding agents wait for each other.

    `ccwatch COMMAND --help` says more of each command.
    """


def run(arguments: list[str]) -> int:
    return exit_code_of(partial(_parse_and_run, arguments), arguments)


def _parse_and_run(arguments: list[str]) -> int:
    try:
        return int(ccwatch.main(arguments, prog_name="ccwatch", standalone_mode=False) or 0)
    except click.ClickException as error:
        error.show(text := StringIO())
        say(text.getvalue().rstrip("\n"), error=True)
        return Exit.USAGE if isinstance(error, click.UsageError) else error.exit_code
    except click.Abort:
        return Exit.SIGNALLED + 2
