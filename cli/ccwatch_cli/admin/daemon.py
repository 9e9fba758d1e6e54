"""``ccwatch daemon``, ``ccwatch serve`` and ``ccwatch serve-mcp``."""

import click

from ccwatch_cli import wiring
from ccwatch_cli.help import Group
from ccwatch_cli.options import flag, json_option
from ccwatch_cli.output import Exit, emit, exit_if_json, plain, say
from watchd.client import control, launch, supervisor
from watchd.client.caller import describe_self
from watchd.client.connection import DAEMON_COMMAND, connect
from watchd.errors import Unavailable
from watchd.settings.paths import Home
from watchd.util.garbage import collector_paused
from watchd.util.wire import Json
from watchd.version import __version__


@click.group(cls=Group)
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
    """Stop it. A blocked wait, an open wake or the service starts another."""
    from watchd.install.autostart import Autostart  # Help and completion do without its imports.

    before = control.status(home := Home.locate())
    pid = control.stop(home)
    # The supervisor of another version may be unable to restart the daemon for its wakes.
    is_stranded = before.get("wakes") and before["version"] != __version__
    if is_stranded and (connection := connect(home, DAEMON_COMMAND)):
        connection.close()
    exit_if_json({"stopped": pid is not None, "pid": pid}, as_json)
    say("The daemon has stopped." if pid is not None else "No daemon is running.")
    if Autostart(home).program:
        say("Its service starts another in a few seconds. `ccwatch daemon disable` ends that.")


@daemon.command()
@json_option
def enable(as_json: bool) -> None:
    """Have systemd or launchd run it, now and after each reboot."""
    from watchd.install.autostart import Autostart

    autostart = Autostart(home := Home.locate())
    changed, manager = autostart.enable(), autostart.manager
    if not (control.await_start(home) and manager.is_running()):
        raise Unavailable(
            f"The service is enabled, but it does not run. `{manager.diagnosis}` may show why, "
            "and `ccwatch daemon disable` removes it."
        )
    exit_if_json({"enabled": True, "changed": changed, "path": str(manager.path)}, as_json)
    say(f"{manager.title} keeps the daemon running, by {plain(manager.path)}.\n{manager.note}")


@daemon.command()
@json_option
def disable(as_json: bool) -> None:
    """Stop and remove the service that enable made."""
    from watchd.install.autostart import Autostart

    autostart = Autostart(Home.locate())
    changed, path = autostart.disable(), str(autostart.manager.path)
    exit_if_json({"enabled": False, "changed": changed, "path": path}, as_json)
    done = f"Removed {plain(path)}." if changed else "No service is enabled."
    say(f"{done} Commands start the daemon when they need it.")


@daemon.command()
@json_option
def status(as_json: bool) -> int:
    """Say whether it is running; exit 1 if not."""
    found = control.status(Home.locate())
    _show(found, as_json)
    return 0 if found["running"] else Exit.ERROR


@daemon.command()
@click.option("--detach", is_flag=True, hidden=True)
@flag("--service", "Never exit for being idle. If a daemon is running, keep it, and end with it.")
def run(detach: bool, service: bool) -> None:
    """Run it in the foreground, as a service manager wants."""
    if detach:
        launch.detach()
    # After that daemon this process may be outdated, so the manager has to start a new one.
    if service and control.hold(Home.locate()):
        return

    with collector_paused():
        from watchd.daemon import server

    on_ready = launch.announce_ready if detach else lambda: None
    server.run(Home.locate(), wiring.host_mcp, wiring.SUPERVISOR_COMMAND, on_ready, stays=service)


@daemon.command(hidden=True)
@click.option("--detach", is_flag=True)
def keep(detach: bool) -> None:
    """Restart the daemon for as long as a wake is open."""
    if detach:
        launch.detach()
        launch.announce_ready()
    supervisor.supervise(Home.locate(), describe_self(), DAEMON_COMMAND)


@click.command()
@click.option("--host", default="127.0.0.1", help="Any but loopback needs CCWATCH_TOKEN.")
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    default=8765,
    metavar="N",
    help="By default 8765; 0 takes a free one.",
)
@click.option(
    "--allow-host", "names", multiple=True, metavar="NAME", help="Answer to this host name too."
)
@flag("--allow-mcp-writes", "Offer the tools at /mcp that change something, too.")
@flag("--hub", "Serve only what the hub has, read-only, for others to use.")
def serve(host: str, port: int, names: tuple[str, ...], allow_mcp_writes: bool, hub: bool) -> None:
    """Serve the web UI, and MCP over HTTP at /mcp."""
    if hub and allow_mcp_writes:
        raise click.UsageError("--hub only reads. Leave out --allow-mcp-writes.")
    from ccwatch_cli.web.server import run  # `ccwatch --help` loads this module.

    run(host, port, names, mcp_writes=allow_mcp_writes, hub_only=hub)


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
