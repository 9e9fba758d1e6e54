"""The ``ccwatch`` command."""

import sys


def main() -> None:
    # Every agent session starts this one, and it needs nothing that click offers.
    if sys.argv[1:] == ["serve-mcp"]:
        from cli.wiring import serve_mcp

        sys.exit(serve_mcp())

    from cli.app import run

    sys.exit(run(sys.argv[1:]))
