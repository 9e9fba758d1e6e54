"""What every request to the index shares: who asks, what may be shown, and the filters."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Annotated

from msgspec import Meta, Struct

from watchd.api import history as api
from watchd.discovery.registry import SessionRef
from watchd.errors import InvalidArgument
from watchd.index.query.filters import Filters
from watchd.model import State
from watchd.providers.base import Provider
from watchd.service.context import Context
from watchd.util.dates import parse_date
from watchd.util.paging import list_bytes
from watchd.util.projects import ProjectFilter
from watchd.watch.overview.live import Waits, live_sessions, state_of

MAX_LIMIT = 1000
Limit = Annotated[int, Meta(ge=1, le=MAX_LIMIT)]
Offset = Annotated[int, Meta(ge=0, le=1_000_000)]


class SessionFilter(Struct, frozen=True, forbid_unknown_fields=True):
    project: str | None = None
    provider: str | None = None
    session: str | None = None
    after: str | None = None
    before: str | None = None
    #: Only in the hub.
    host: str | None = None

    def filters(self, context: Context) -> Filters:
        """Without ``session``, which takes a view to number."""
        return parse_filters(context, self)

    async def named_session(self, context: Context) -> SessionRef | None:
        return None if self.session is None else await context.known_session(self.session)


class OutputOptions(Struct, frozen=True, forbid_unknown_fields=True):
    #: Secrets are shown as they are.
    reveal: bool = False
    #: The result must fit in 32 KiB, or in what the caller's agent keeps.
    bounded: bool = False
    #: Sessions come without ``state`` and ``short_id``, which cost more than all the rest.
    brief: bool = False

    @property
    def room(self) -> int | None:
        return list_bytes() if self.bounded else None


EVERYWHERE, AS_USUAL = SessionFilter(), OutputOptions()


class IndexViewer:
    """A request's caller, as the index needs to know them."""

    def __init__(self, context: Context, waits: Waits | None = None) -> None:
        self.providers: Sequence[Provider] = context.places.providers
        self.masks, self.cwd = context.masks, context.caller.cwd
        self._context, self._waits = context, waits or {}

    def own_session(self) -> SessionRef | None:
        return self._context.resolver.caller_session()

    def live_sessions(self) -> Iterable[SessionRef]:
        return live_sessions(self._context.places.providers, self._context.as_of)

    def state_of(self, session: SessionRef) -> State:
        return state_of(session, self._waits)


async def filters_of(context: Context, where: api.SessionFilter[object]) -> Filters:
    filters = parse_filters(context, where)
    if where.session is None:
        return filters
    return replace(filters, session=await context.known_session(where.session))


def parse_filters(context: Context, where: SessionFilter | api.SessionFilter[object]) -> Filters:
    """All but the session, whose name has to be resolved."""
    after = None if where.after is None else parse_date(where.after, "The `after` date")
    before = None if where.before is None else parse_date(where.before, "The `before` date")
    if after is not None and before is not None and after >= before:
        raise InvalidArgument(
            "Nothing lies between those dates: `after` is not earlier than `before`. "
            "A day means its start, so for one day give it and the next."
        )
    if where.host is not None:
        raise InvalidArgument("Only the hub knows of machines. Add --hub, or leave out --host.")
    if where.project is not None and not where.project.strip():
        raise InvalidArgument("The project is empty. If it came from a variable, check that.")
    return Filters(
        project=None if where.project is None else ProjectFilter.of(where.project, context.caller),
        provider=context.places.registry.validate_name(where.provider),
        readers=tuple(each for each in context.places.providers if each.name == where.provider),
        after=after,
        before=before,
    )
