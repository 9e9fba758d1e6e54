"""Joins the faces to the engine. Whatever is heavy is imported only where it is used."""

import gc
import os
import sys
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING

from watchd.client.caller import describe_self
from watchd.client.connection import DAEMON_COMMAND, PYTHON, Client, Engine, Json
from watchd.errors import WatchError
from watchd.settings.paths import Home

if TYPE_CHECKING:
    from watchd.model import Caller
    from watchd.service.service import Service

SUPERVISOR_COMMAND = (*PYTHON, "-m", "ccwatch_cli", "daemon", "keep", "--detach")


def client(sessions: Iterable[str] = (), *, may_start: bool = True) -> Client:
    command = DAEMON_COMMAND if may_start else ()
    return Client(Home.locate(), describe_self(sessions), command, in_process)


def new_attempt() -> str:
    """Names one call, so that it acts once even if it is repeated to another daemon."""
    return os.urandom(16).hex()


def here(method: str, /, **params: object) -> Json:
    """Does the work in this process, and so with no more rights than it has."""
    caller = describe_self([str(params.get("session"))])
    with in_process(Home.locate()) as engine:
        return engine.call(caller, method, params)


def in_process(home: Home) -> AbstractContextManager[Engine]:
    from watchd.service.in_process import local_engine

    return local_engine(home)


def serve_mcp() -> int:
    from ccwatch_mcp.relay import Relay
    from watchd.providers.claude.live.posting import posting_wakes

    try:
        home, caller = Home.locate(), describe_self()
        with posting_wakes(home, caller["env"]):
            Relay(home, caller, DAEMON_COMMAND).run()
    except KeyboardInterrupt:  # Which is how some agents end their servers.
        return 130
    except WatchError as error:
        from ccwatch_cli.output import report

        return report(error)
    return 0


async def host_mcp(
    service: "Service",
    caller: "Caller",
    lines: AsyncIterator[bytes],
    send: Callable[[bytes], Awaitable[None]],
) -> None:
    from importlib import import_module

    import anyio

    # The SDK takes over a second to import, and waits must not stall meanwhile.
    is_first = "ccwatch_mcp.server" not in sys.modules
    server = await anyio.to_thread.run_sync(import_module, "ccwatch_mcp.server")
    if is_first:
        gc.freeze()  # Its objects stay for good, and every full collection would go through them.
    await server.serve(service, caller, lines, send)
