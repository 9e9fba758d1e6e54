"""The routes, put together. docs/web.md lists them, and a test holds the two equal."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib import import_module

import anyio
from anyio.abc import TaskGroup, TaskStatus
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Mount, Route
from starlette.types import ASGIApp, Receive, Scope, Send

from ccwatch_cli.web.assets import Assets
from ccwatch_cli.web.backend import Backend, HubBackend
from ccwatch_cli.web.guard import MCP_PATH, Guard, Hosts
from ccwatch_cli.web.pages import bookmark_forms, bookmarks, cards, live, reader, search
from ccwatch_cli.web.pages.forms import Notices
from ccwatch_cli.web.rendering import error_page, status_of
from watchd.client.async_calls import AsyncBaseClient
from watchd.client.calls import BaseClient
from watchd.errors import Unavailable, WatchError
from watchd.settings.paths import Home
from watchd.util.log import log


class _McpEndpoint:
    """Opened on first use: the SDK takes over a second to import, and most people never call it."""

    def __init__(self, backend: Backend, tasks: TaskGroup, *, read_only: bool) -> None:
        self._backend, self._tasks, self._read_only = backend, tasks, read_only
        self._opening = anyio.Lock()
        self._app: ASGIApp | None = None

    async def get(self) -> ASGIApp:
        async with self._opening:
            if self._app is None:
                with anyio.CancelScope(shield=True):
                    self._app = await self._tasks.start(self._hold_open)
            assert self._app is not None
            return self._app

    async def _hold_open(self, task_status: TaskStatus[ASGIApp]) -> None:
        http = await anyio.to_thread.run_sync(import_module, "ccwatch_mcp.http")
        offer = {"read_only": self._read_only, "hub_only": self._backend.is_hub_only}
        async with http.endpoint(self._backend, self._backend.nobody, **offer) as app:
            task_status.started(app)
            await anyio.sleep_forever()


class _Mcp:
    """A class, since Starlette would take a function for a page and not for an ASGI app."""

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await (await scope["state"]["mcp"].get())(scope, receive, send)


_HUB_ROUTES = [
    Route("/", live.page),
    Route("/search", search.page),
    Route("/sessions/{session}", reader.page),
    Route("/sessions/{session}/messages/{sequence}", reader.whole_message),
    Route(MCP_PATH, _Mcp(), methods=["POST"]),
    Mount("/static/{version}", Assets()),
]
ROUTES = [
    *_HUB_ROUTES,
    Route("/sessions/{session}/turns/{time}", cards.open_turn),
    Route("/available", bookmarks.available),
    Route("/available/{session}", bookmarks.available),
    Route("/saved", bookmarks.saved),
    Route("/saved/{session}", bookmarks.saved),
    Route("/saved/{session}/save", bookmark_forms.save, methods=["POST"]),
    Route("/saved/{session}/tags", bookmark_forms.tags, methods=["POST"]),
    Route("/saved/{session}/restore", bookmark_forms.restore, methods=["POST"]),
    Route("/saved/{session}/export", bookmark_forms.export, methods=["POST"]),
    Route("/saved/{session}/delete", bookmark_forms.delete, methods=["POST"]),
    Route("/saved/{session}/undelete", bookmark_forms.undelete, methods=["POST"]),
]


def create_app(
    home: Home, token: str, hosts: Hosts, port: int, *, mcp_writes: bool, hub_only: bool
) -> ASGIApp:
    @asynccontextmanager
    async def lifespan(_: Starlette) -> AsyncIterator[dict[str, object]]:
        async with AsyncBaseClient(BaseClient(home)) as client, anyio.create_task_group() as tasks:
            backend = (HubBackend if hub_only else Backend)(client)
            mcp = _McpEndpoint(backend, tasks, read_only=not mcp_writes)
            yield {"backend": backend, "mcp": mcp, "notices": Notices()}
            tasks.cancel_scope.cancel()

    handlers = dict.fromkeys((WatchError, HTTPException, Exception), _explain)
    routes = _HUB_ROUTES if hub_only else ROUTES
    app = Starlette(routes=routes, lifespan=lifespan, exception_handlers=handlers)
    return Guard(app, token, hosts, port)


async def _explain(request: Request, error: Exception) -> Response:
    if isinstance(error, WatchError):
        return error_page(request, str(error), status_of(error))
    if isinstance(error, HTTPException):
        response = error_page(request, f"{error.detail}. Check the address.", error.status_code)
        response.headers.update(error.headers or {})
        return response
    log.error("A page failed", exc_info=error)
    fault = Unavailable.of_fault(error, "the output of `ccwatch serve`")
    return error_page(request, str(fault), 500)
