"""``ccwatch serve``."""

import click

from ccwatch_cli import options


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
@options.flag("--allow-mcp-writes", "Offer the tools at /mcp that change something, too.")
@options.flag("--hub", "Serve only what the hub has, read-only, for others to use.")
def serve(host: str, port: int, names: tuple[str, ...], allow_mcp_writes: bool, hub: bool) -> None:
    """Serve the web UI, and MCP over HTTP at /mcp."""
    if hub and allow_mcp_writes:
        raise click.UsageError("--hub only reads. Leave out --allow-mcp-writes.")
    from ccwatch_cli.web.server import run  # `ccwatch --help` loads this module.

    run(host, port, names, mcp_writes=allow_mcp_writes, hub_only=hub)
