"""What a tool is, and what it is given."""

from collections.abc import Awaitable, Callable
from typing import Any, NamedTuple, Protocol

from mcp.types import ToolAnnotations

from ccwatch_mcp.arguments import Arguments
from watchd.model import Caller
from watchd.service.context import Report
from watchd.settings.paths import Home

Json = dict[str, Any]

BOUNDED = {"bounded": True}
READS = ToolAnnotations(read_only_hint=True, idempotent_hint=True, open_world_hint=False)


def paged(result: Json) -> Json:
    offset = result.get("next_offset")
    return result | {"next": f"For more, call again with offset={offset}."} if offset else result


def adds(*, idempotent: bool) -> ToolAnnotations:
    return ToolAnnotations(
        read_only_hint=False,
        destructive_hint=False,
        idempotent_hint=idempotent,
        open_world_hint=False,
    )


class Answerer(Protocol):
    """The service, or something that stands in for it."""

    home: Home

    async def call(
        self, caller: Caller, name: str, report: Report | None = None, /, **params: Any
    ) -> Json: ...


class Call(NamedTuple):
    service: Answerer
    caller: Caller
    #: The same when the relay repeats the call to another daemon, as is ``at``.
    id: str | None
    at: float
    report: Report

    async def ask(self, method: str, /, **params: object) -> Json:
        return await self.service.call(self.caller, method, self.report, **params)


class Tool(NamedTuple):
    #: What a model is told.
    description: str
    arguments: type[Arguments]
    annotations: ToolAnnotations
    run: Callable[[Call, Any], Awaitable[Json]]
