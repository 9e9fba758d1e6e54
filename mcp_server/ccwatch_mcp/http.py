"""The tools over streamable HTTP. Whoever mounts this checks the token, Host and Origin."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from starlette.types import ASGIApp

from ccwatch_mcp.calls import Answerer
from ccwatch_mcp.server import server_for
from watchd.model import Caller


@asynccontextmanager
async def endpoint(
    service: Answerer, caller: Caller, *, read_only: bool, hub_only: bool
) -> AsyncIterator[ASGIApp]:
    server = server_for(service, caller, anonymous=True, read_only=read_only, hub_only=hub_only)
    # A cursor holds all that a wait needs, so a client can go on after the server restarts.
    manager = StreamableHTTPSessionManager(server, stateless=True)
    async with manager.run():
        yield manager.handle_request
