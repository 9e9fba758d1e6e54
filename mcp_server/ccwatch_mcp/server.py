"""The tools on the MCP SDK, for any transport, and served over any stream of lines."""

import json
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, nullcontext
from functools import cache
from typing import Any, NamedTuple, cast

import anyio
from mcp import types
from mcp.server.context import ServerRequestContext
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server
from mcp.shared.exceptions import MCPError
from msgspec.structs import replace

from ccwatch_mcp import (
    STAMP,
    bookmark_tools,
    index_tools,
    message_tools,
    question_tools,
    waiting_tools,
)
from ccwatch_mcp.call_limits import LimitedService
from ccwatch_mcp.tool import Answerer, Tool, ToolContext, ToolResult
from watchd.agents import OPENCODE_SESSION_KEY
from watchd.api.progress import Progress
from watchd.errors import ReadOnly, Unavailable, WatchError, quoted
from watchd.model import Caller
from watchd.settings.approvals import APPROVED_TOOLS
from watchd.util.log import log
from watchd.util.wire import Json, render
from watchd.version import __version__

TOOLS = (
    waiting_tools.TOOLS
    | message_tools.TOOLS
    | question_tools.TOOLS
    | index_tools.TOOLS
    | bookmark_tools.TOOLS
)

_INSTRUCTIONS = (
    "ask_session hands a task to another coding agent and returns its answer. "
    "wait_for_session waits for one, or for a signal: do not sleep or poll. "
    "search_sessions and recall find what any agent said or saw. After compaction, call "
    "recover_context."
)
_HUB_INSTRUCTIONS = (
    "Search, read and wait for coding agents' sessions on every machine of a ccwatch hub. "
    "Name a session as session_id@host. Nothing here changes anything."
)
_FIRST_PROGRESS_SECONDS = 0.5
_PROGRESS_SECONDS = 5.0

Send = Callable[[bytes], Awaitable[None]]
_Context = ServerRequestContext[Any, Any]


class _Writer(NamedTuple):
    send: Send

    async def write(self, text: str) -> None:
        await self.send(text.encode())

    async def flush(self) -> None:
        pass


async def serve(service: Answerer, caller: Caller, lines: AsyncIterator[bytes], send: Send) -> None:
    server = server_for(LimitedService(service), caller)
    texts = (line.decode() async for line in lines)
    async with stdio_server(cast(Any, texts), cast(Any, _Writer(send))) as (incoming, outgoing):
        await server.run(incoming, outgoing, server.create_initialization_options())


def server_for(
    service: Answerer,
    caller: Caller,
    *,
    anonymous: bool = False,
    read_only: bool = False,
    hub_only: bool = False,
) -> Server[Any]:
    """An ``anonymous`` caller is nobody's session, whatever its calls say of themselves."""

    async def list_tools(_: _Context, __: object) -> types.ListToolsResult:
        return types.ListToolsResult(tools=_offered(read_only, hub_only))

    async def call_tool(
        context: _Context, params: types.CallToolRequestParams
    ) -> types.CallToolResult:
        tools = _tools(hub_only)
        if params.name not in tools:
            advice = f"There is no tool {quoted(params.name)}. Use one of: {', '.join(tools)}."
            raise MCPError(types.INVALID_PARAMS, advice)
        meta: Json = {} if anonymous else dict(context.meta or {})
        stamp, arguments = meta.pop(STAMP, {}), dict(params.arguments or {})
        if (session := arguments.pop(OPENCODE_SESSION_KEY, None)) and not anonymous:
            meta.setdefault(OPENCODE_SESSION_KEY, session)
        progress = _Progress(context, began_at := stamp.get("at", time.time()))
        asker = replace(caller, meta=meta, face="program")
        call = ToolContext(service, asker, stamp.get("id"), began_at, progress.report)
        async with progress.keeping_alive() if progress.is_wanted else nullcontext():
            tool = tools[params.name]
            result = await _run(call, params.name, tool, arguments, read_only=read_only)
        return types.CallToolResult(
            content=[types.TextContent(text=(text := render(result)))],
            structured_content=json.loads(text),
            is_error="error" in result,
        )

    server = Server(
        "ccwatch",
        version=__version__,
        instructions=_HUB_INSTRUCTIONS if hub_only else _INSTRUCTIONS,
        on_list_tools=list_tools,
        on_call_tool=call_tool,
    )
    server.middleware.clear()  # It makes a tracing span of each message, which nothing collects.
    return server


def _tools(hub_only: bool) -> dict[str, Tool]:
    if not hub_only:
        return TOOLS
    from ccwatch_mcp import hub_tools  # No other server should take the time to make them.

    return hub_tools.TOOLS


@cache
def _offered(read_only: bool, hub_only: bool) -> list[types.Tool]:
    """Making the schemas takes far longer than the rest of a connection's start."""
    return [
        types.Tool(
            name=name,
            description=tool.description,
            input_schema=tool.arguments.listed_schema(),
            annotations=tool.annotations,
        )
        for name, tool in _tools(hub_only).items()
        if tool.annotations.read_only_hint or not read_only
    ]


async def _run(
    call: ToolContext, name: str, tool: Tool, arguments: Json, *, read_only: bool
) -> ToolResult:
    try:
        if read_only and not tool.annotations.read_only_hint:
            raise ReadOnly(
                f"{name} writes, and this server only reads. "
                "The user can start it with `ccwatch serve --allow-mcp-writes`."
            )
        given = tool.arguments.read(arguments)
        if name not in APPROVED_TOOLS:
            from watchd.install.blanket_approval import (
                refuse_under_blanket_approval,  # Slow, and rare.
            )

            await anyio.to_thread.run_sync(
                refuse_under_blanket_approval, name, call.service.home, call.caller
            )
        return await tool.run(call, given)
    except WatchError as error:
        return error.as_json()
    except Exception as error:
        log.exception("A tool failed")
        return Unavailable.of_fault(error, call.service.home.log).as_json()


class _Progress:
    """Counts seconds, since it must only ever rise. The SDK drops it if none was asked for."""

    def __init__(self, context: _Context, began_at: float) -> None:
        self._context = context
        self._began_at = began_at
        self._seconds = 0.0
        self._message = "Waiting"

    @property
    def is_wanted(self) -> bool:
        return "progress_token" in (self._context.meta or {})

    @asynccontextmanager
    async def keeping_alive(self) -> AsyncIterator[None]:
        """It keeps a client from timing the call out."""
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(self._send_regularly)
            yield
            tasks.cancel_scope.cancel()

    async def _send_regularly(self) -> None:
        await anyio.sleep(_FIRST_PROGRESS_SECONDS)
        while True:
            await self._send()
            await anyio.sleep(_PROGRESS_SECONDS)

    async def report(self, progress: Progress) -> None:
        if "read_bytes" not in progress:
            return
        read, total = progress["read_bytes"], progress["total_bytes"]
        if (message := f"Indexed {read >> 20} of {total >> 20} MiB") != self._message:
            self._message = message
            await self._send(fraction=read / total)

    async def _send(self, fraction: float = 0.0) -> None:
        self._seconds = round(max(time.time() - self._began_at, self._seconds + 0.001), 3)
        total = round(self._seconds / fraction, 3) if fraction else None
        await self._context.session.report_progress(self._seconds, total, self._message)
