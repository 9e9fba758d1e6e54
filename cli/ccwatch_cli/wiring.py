"""Joins the faces to the engine. Whatever is heavy is imported only where it is used."""

import gc
import sys
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from typing import TYPE_CHECKING

from watchd.client.caller import describe_self
from watchd.client.connection import DAEMON_COMMAND, PYTHON
from watchd.errors import WatchError
from watchd.settings.paths import Home

if TYPE_CHECKING:
    from watchd.api.progress import OnProgress
    from watchd.api.request import R, Request
    from watchd.client.calls import BaseClient
    from watchd.model import Caller
    from watchd.service.service import Service

SUPERVISOR_COMMAND = (*PYTHON, "-m", "ccwatch_cli", "daemon", "keep", "--detach")


def client(sessions: Iterable[str] = ()) -> "BaseClient":
    """For several calls, all made as this command was when it began."""
    from watchd.client.calls import BaseClient  # `serve-mcp` starts without the API.

    return BaseClient(caller=describe_self(sessions))


def call(request: "Request[R]", on_progress: "OnProgress | None" = None) -> "R":
    with client(request.session_names()) as calls:
        return calls.call(request, on_progress)


def call_here(request: "Request[R]") -> "R":
    """Does the work in this process, and so with no more rights than it has."""
    from watchd.client.calls import BaseClient

    with BaseClient(in_process=True) as calls:
        return calls.call(request)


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
    from watchd.daemon.installation import import_late

    is_first = "ccwatch_mcp.server" not in sys.modules
    server = await import_late("ccwatch_mcp.server")
    if is_first:
        gc.freeze()  # Its objects stay for good, and every full collection would go through them.
    await server.serve(service, caller, lines, send)
