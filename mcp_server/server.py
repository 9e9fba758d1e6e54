"""The tools on the MCP SDK, over any stream of lines."""

import json
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any, cast

import anyio
from mcp import types
from mcp.server.context import ServerRequestContext
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server
from msgspec.structs import replace

from mcp_server.relay import STAMP
from mcp_server.tools import TOOLS, Call, Json
from watchd import __version__
from watchd.daemon.log import log
from watchd.errors import InvalidArgument, Unavailable, WatchError, quoted
from watchd.model import Caller
from watchd.service.service import Service
from watchd.wire import render

_INSTRUCTIONS = (
    "Wait for other coding agents' sessions (Claude Code, Codex) and exchange signals with them. "
    "Use wait_for_session instead of sleeping, polling or reading their transcripts."
)
_FIRST_PROGRESS_SECONDS = 0.5
_PROGRESS_SECONDS = 5.0
_LISTING = types.ListToolsResult(
    tools=[
        types.Tool(
            name=name,
            description=tool.description,
            input_schema=tool.arguments.input_schema(),
            annotations=tool.annotations,
        )
        for name, tool in TOOLS.items()
    ]
)

Context = ServerRequestContext[Any, Any]


class _Writer:
    def __init__(self, send: Callable[[bytes], Awaitable[None]]) -> None:
        self._send = send

    async def write(self, text: str) -> None:
        await self._send(text.encode())

    async def flush(self) -> None:
        pass


async def serve(
    service: Service,
    caller: Caller,
    lines: AsyncIterator[bytes],
    send: Callable[[bytes], Awaitable[None]],
) -> None:
    async def list_tools(_: Context, __: object) -> types.ListToolsResult:
        return _LISTING

    async def call_tool(
        context: Context, params: types.CallToolRequestParams
    ) -> types.CallToolResult:
        meta: Json = dict(context.meta or {})
        stamp = meta.pop(STAMP, {})
        call = Call(
            service, replace(caller, meta=meta), stamp.get("id"), stamp.get("at", time.time())
        )
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(_report_progress, context, call.at)
            result = await _run(call, params.name, params.arguments or {})
            tasks.cancel_scope.cancel()
        return types.CallToolResult(
            content=[types.TextContent(text=(text := render(result)))],
            structured_content=json.loads(text),
            is_error="error" in result,
        )

    server = Server(
        "ccwatch",
        version=__version__,
        instructions=_INSTRUCTIONS,
        on_list_tools=list_tools,
        on_call_tool=call_tool,
    )
    texts = (line.decode() async for line in lines)
    async with stdio_server(cast(Any, texts), cast(Any, _Writer(send))) as (incoming, outgoing):
        await server.run(incoming, outgoing, server.create_initialization_options())


async def _run(call: Call, name: str, arguments: Json) -> Json:
    try:
        if (tool := TOOLS.get(name)) is None:
            raise InvalidArgument(
                f"There is no tool {quoted(name)}. Use one of: {', '.join(TOOLS)}."
            )
        return await tool.run(call, tool.arguments.read(arguments))
    except WatchError as error:
        return error.as_json()
    except Exception as error:
        log.exception("A tool failed")
        return Unavailable.of_fault(error, call.service.home.log).as_json()


async def _report_progress(context: Context, began_at: float) -> None:
    """It keeps a client from timing the call out. The SDK drops it if none was asked for."""
    await anyio.sleep(_FIRST_PROGRESS_SECONDS)
    while True:
        await context.session.report_progress(round(time.time() - began_at, 1), message="Waiting")
        await anyio.sleep(_PROGRESS_SECONDS)
