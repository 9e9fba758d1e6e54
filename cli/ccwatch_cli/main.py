"""The ``ccwatch`` command."""

import gc
import os
import sys
from contextlib import suppress


def main() -> None:
    # Every agent session starts this one, and it needs nothing that click offers.
    if sys.argv[1:] == ["serve-mcp"]:
        from ccwatch_cli.wiring import serve_mcp

        sys.exit(serve_mcp())

    gc.disable()  # One collection after the imports takes less time than many among them.
    try:
        from ccwatch_cli.app import run
    except KeyboardInterrupt:
        sys.exit(130)
    gc.collect(0)
    gc.freeze()
    gc.enable()

    code = run(sys.argv[1:])
    with suppress(OSError):
        sys.stdout.flush()
    os._exit(code)  # All is closed, and taking the interpreter apart costs a tenth of a command.
