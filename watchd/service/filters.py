"""What every request to the index shares: who asks, what may be shown, and the filters."""

from collections.abc import Callable
from typing import Annotated, TypeVar

from msgspec import Meta, Struct

from watchd.discovery.registry import SessionRef
from watchd.errors import InvalidArgument
from watchd.index.index import Index
from watchd.index.query.filters import Filters
from watchd.index.query.present import Presenter
from watchd.index.query.snapshot import IndexSnapshot
from watchd.service.context import Context
from watchd.util.dates import parse_date
from watchd.util.paging import list_bytes
from watchd.util.projects import ProjectFilter

T = TypeVar("T")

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
        after = None if self.after is None else parse_date(self.after, "The `after` date")
        before = None if self.before is None else parse_date(self.before, "The `before` date")
        if after is not None and before is not None and after >= before:
            raise InvalidArgument(
                "Nothing lies between those dates: `after` is not earlier than `before`. "
                "A day means its start, so for one day give it and the next."
            )
        if self.host is not None:
            raise InvalidArgument("Only the hub knows of machines. Add --hub, or leave out --host.")
        if self.project is not None and not self.project.strip():
            raise InvalidArgument("The project is empty. If it came from a variable, check that.")
        return Filters(
            project=None
            if self.project is None
            else ProjectFilter.of(self.project, context.caller),
            provider=context.places.registry.validate_name(self.provider),
            readers=tuple(each for each in context.places.providers if each.name == self.provider),
            after=after,
            before=before,
        )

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


async def inquire(
    desk: Index,
    context: Context,
    question: Callable[[Presenter], T],
    *,
    about: SessionRef | None = None,
    memory: bool = False,
    meaning: bool = False,
) -> T:
    if (
        trouble := context.places.registry.config_error
    ):  # The settings say what is to be read and shown.
        raise trouble

    def with_showing(view: IndexSnapshot) -> T:
        return question(Presenter(view, context.masks, context.resolver.caller_session()))

    return await desk.read(
        context.places.providers, with_showing, about=about, memory=memory, meaning=meaning
    )
