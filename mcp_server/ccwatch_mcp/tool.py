"""What a tool is, and what it is given."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple, Protocol

from mcp.types import ToolAnnotations

from ccwatch_mcp.arguments import Arguments, derive
from watchd.api.progress import Report
from watchd.api.request import Attempted, R, Request
from watchd.model import Caller
from watchd.settings.paths import Home

#: An operation's result, to which a tool may have added ``next``.
ToolResult = Mapping[str, object]

# The protocol gives the idempotent hint no meaning on a tool that reads, and its default is false.
READS = ToolAnnotations(read_only_hint=True, open_world_hint=False)
DELETES = ToolAnnotations(
    read_only_hint=False, destructive_hint=True, idempotent_hint=True, open_world_hint=False
)


def adds(*, idempotent: bool) -> ToolAnnotations:
    hints = {"destructive_hint": False, "idempotent_hint": idempotent or None}
    return DELETES.model_copy(update=hints)


class Answerer(Protocol):
    """The service, or something that stands in for it."""

    home: Home

    async def call(
        self, caller: Caller, request: Request[R], report: Report | None = None
    ) -> R: ...


class ToolContext(NamedTuple):
    """One call of a tool, through which it makes its requests."""

    service: Answerer
    caller: Caller
    #: The same when the relay repeats the call to another daemon, as is ``at``.
    id: str | None
    at: float
    report: Report

    async def send(self, request: Request[R]) -> R:
        if self.id and isinstance(request, Attempted):
            request = replace(request, attempt=self.id)
        request = replace(request, bounded=True, short_cursors=True)
        return await self.service.call(self.caller, request, self.report)


class Tool(NamedTuple):
    """What a model is told of a tool, and the function that runs it."""

    description: str
    arguments: type[Arguments]
    annotations: ToolAnnotations
    run: Callable[[ToolContext, Any], Awaitable[ToolResult]]


def plain_tool(
    description: str,
    kind: type[Request[R]],
    annotations: ToolAnnotations,
    advise: Callable[[R], ToolResult] | None = None,
    **options: Any,
) -> Tool:
    """A tool that makes one request of its arguments. ``options`` are those of ``derive``."""

    async def run(call: ToolContext, given: Arguments) -> Any:
        result = await call.send(given.as_request(kind))
        return advise(result) if advise else result

    return Tool(description, derive(kind, **options), annotations, run)
