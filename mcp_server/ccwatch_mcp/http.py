"""The tools over streamable HTTP. Whoever mounts this checks the token, Host and Origin."""

import json
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from functools import partial
from http import HTTPStatus

from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from mcp.server.transport_security import RequestBodyLimitMiddleware
from starlette.requests import Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from ccwatch_mcp.server import server_for
from ccwatch_mcp.tool import Answerer
from watchd.model import Caller


@asynccontextmanager
async def endpoint(
    service: Answerer, caller: Caller, *, read_only: bool, hub_only: bool
) -> AsyncIterator[ASGIApp]:
    server = server_for(service, caller, anonymous=True, read_only=read_only, hub_only=hub_only)
    # A cursor holds all that a wait needs, so a client can go on after the server restarts.
    manager = StreamableHTTPSessionManager(server, stateless=True)
    async with manager.run():
        app = partial(_split_batch, manager.handle_request)
        yield RequestBodyLimitMiddleware(app, manager.max_request_body_size)


async def _split_batch(app: ASGIApp, scope: Scope, receive: Receive, send: Send) -> None:
    """The SDK takes no batch. So its members go one by one, and one event stream answers all."""
    request = Request(scope, receive)
    bodies = [await request.body()]
    with suppress(ValueError, RecursionError):
        if isinstance(batch := json.loads(bodies[0]), list) and batch:
            bodies = [json.dumps(member).encode() for member in batch]
    is_streaming = False

    async def serve_member(body: bytes, is_last: bool) -> None:
        unread: list[Message] = [{"type": "http.request", "body": body}]
        is_passed_on = False

        async def receive_member() -> Message:
            return unread.pop() if unread else await receive()

        async def pass_on(message: Message) -> None:
            nonlocal is_streaming, is_passed_on
            if message["type"] == "http.response.start":
                is_passed_on = message["status"] == HTTPStatus.OK or (is_last and not is_streaming)
                if is_passed_on and not is_streaming:
                    is_streaming = True
                    await send(message)
            elif is_passed_on:
                await send({**message, "more_body": True})

        await app(scope, receive_member, pass_on)

    for number, body in enumerate(bodies, 1):
        await serve_member(body, number == len(bodies))
    await send({"type": "http.response.body"})
