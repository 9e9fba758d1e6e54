"""The ``ccwatch`` command."""

import gc
import os
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import partial


def main() -> None:
    # Every agent session starts this one, and it needs nothing that click offers.
    if sys.argv[1:] == ["serve-mcp"]:
        from ccwatch_cli.wiring import serve_mcp

        sys.exit(serve_mcp())

    gc.disable()  # One collection after the imports takes less time than many among them.
    try:
        command = _load(sys.argv[1:])
    except KeyboardInterrupt:
        sys.exit(130)
    gc.collect(0)
    gc.freeze()
    gc.enable()

    code = command()
    with suppress(OSError):
        sys.stdout.flush()
    os._exit(code)  # All is closed, and taking the interpreter apart costs a tenth of a command.


def _load(arguments: list[str]) -> Callable[[], int]:
    from ccwatch_cli.exits import exit_code_of
    from ccwatch_cli.waiting.shortcuts import shortcut

    if command := shortcut(arguments):
        return partial(exit_code_of, command, arguments)
    from ccwatch_cli.app import run

    return partial(run, arguments)
