"""``ccwatch daemon`` and ``ccwatch serve-mcp``."""

import click

from ccwatch_cli import wiring
from ccwatch_cli.options import json_option
from ccwatch_cli.output import Exit, emit, say
from watchd.client import control, launch, supervisor
from watchd.client.caller import describe_self
from watchd.client.connection import DAEMON_COMMAND, connect
from watchd.errors import Unavailable
from watchd.settings.paths import Home
from watchd.util.wire import Json
from watchd.version import __version__


@click.group()
def daemon() -> None:
    """Manage the daemon. Any command starts it, and all work without it."""


@daemon.command()
@json_option
def start(as_json: bool) -> None:
    """Start it, unless it is running."""
    home = Home.locate()
    if (connection := connect(home, DAEMON_COMMAND)) is None:
        raise Unavailable(
            "No daemon can be started from here: this is a sandbox, CCWATCH_NO_DAEMON is set, or "
            f"{home.path} cannot be used. `ccwatch daemon run` shows which. "
            "Commands work without it."
        )
    connection.close()
    _show(control.status(home), as_json)


@daemon.command()
@json_option
def stop(as_json: bool) -> None:
    """Stop it. A blocked wait or an open wake starts another."""
    before = control.status(home := Home.locate())
    pid = control.stop(home)
    # The supervisor of another version may be unable to restart the daemon for its wakes.
    is_stranded = before.get("wakes") and before["version"] != __version__
    if is_stranded and (connection := connect(home, DAEMON_COMMAND)):
        connection.close()
    if as_json:
        emit({"stopped": pid is not None, "pid": pid})
    else:
        say("The daemon has stopped." if pid is not None else "No daemon is running.")


@daemon.command()
@json_option
def status(as_json: bool) -> int:
    """Say whether it is running; exit 1 if not."""
    found = control.status(Home.locate())
    _show(found, as_json)
    return 0 if found["running"] else Exit.ERROR


@daemon.command()
@click.option("--detach", is_flag=True, hidden=True)
def run(detach: bool) -> None:
    """Run it in the foreground, as a service manager wants."""
    if detach:
        launch.detach()

    from watchd.daemon import server

    on_ready = launch.announce_ready if detach else lambda: None
    server.run(Home.locate(), wiring.host_mcp, wiring.SUPERVISOR_COMMAND, on_ready)


@daemon.command(hidden=True)
@click.option("--detach", is_flag=True)
def keep(detach: bool) -> None:
    """Restart the daemon for as long as a wake is open."""
    if detach:
        launch.detach()
        launch.announce_ready()
    supervisor.supervise(Home.locate(), describe_self(), DAEMON_COMMAND)


@click.command("serve-mcp")
def serve_mcp() -> int:
    """Serve the MCP tools on standard input and output."""
    return wiring.serve_mcp()


def _show(found: Json, as_json: bool) -> None:
    if as_json:
        emit(found)
    elif found["running"]:
        say(f"ccwatch {found['version']} is running as process {found['pid']}. Log: {found['log']}")
    else:
        say(found.get("problem", "No daemon is running."))
