"""What every request to the index shares: who asks, what may be shown, and the filters."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial

from watchd import next_steps
from watchd.api.history import ProjectsResult, SessionFilter
from watchd.discovery.registry import SessionRef
from watchd.errors import InvalidArgument
from watchd.index.query.filters import Filters
from watchd.model import State, TurnEnd
from watchd.providers.base import Provider
from watchd.providers.turns import Evidence
from watchd.service.context import Context
from watchd.util.projects import KnownProject, ProjectFilter
from watchd.util.times import parse_date
from watchd.watch.overview.live import Waits, live_sessions, read_state, state_of
from watchd.workers.own_processes import is_idle_since_stop


class IndexViewer:
    """A request's caller, as the index needs to know them."""

    def __init__(self, context: Context, waits: Waits | None = None) -> None:
        self.providers: Sequence[Provider] = context.scope.providers
        self.masks, self.cwd = context.masks, context.caller.cwd
        self._context, self._waits = context, waits or {}

    def own_session(self) -> SessionRef | None:
        return self._context.resolver.caller_session()

    def live_sessions(self) -> Iterable[SessionRef]:
        scope = self._context.scope
        held = live_sessions(scope.providers, self._context.as_of)
        stopped = (each for each in held if scope.workers.stopped_at(each.id))
        ended = {each for each in stopped if self.state_of(each) is State.EXITED}
        return [each for each in held if each not in ended]

    def state_of(self, session: SessionRef) -> State:
        return state_of(session, self._waits, partial(is_idle_since_stop, self._context.scope))

    def inferred_end(self, session: SessionRef) -> TurnEnd | None:
        inferred = read_state(session).inferred_end
        if inferred and inferred.evidence is Evidence.AGENT_GONE:
            # Its last records may have come during the first look. Now there can be no more.
            inferred = replace(read_state(session), is_final=True).inferred_end
        if inferred is None or inferred.due_in > 0:
            return None
        # A copy may have been made in mid-turn, so that no process has it shows nothing.
        is_stated = inferred.evidence is Evidence.NOTHING_FOLLOWED
        return inferred.end if is_stated or not session.provider.is_saved_copy else None


async def filters_of(context: Context, where: SessionFilter[object]) -> Filters:
    filters = parse_filters(context, where)
    if where.session is None:
        return filters
    return replace(filters, session=await context.known_session(where.session))


def parse_filters(context: Context, where: SessionFilter[object]) -> Filters:
    """All but the session, whose name has to be resolved."""
    after = None if where.after is None else parse_date(where.after, "The `after` date")
    before = None if where.before is None else parse_date(where.before, "The `before` date")
    if after is not None and before is not None and after >= before:
        raise InvalidArgument(
            "Nothing lies between those dates: `after` is not earlier than `before`. "
            "A day means its start, so for one day give it and the next."
        )
    if where.host is not None:
        raise InvalidArgument(f"Only the hub knows of machines. {next_steps.HOST_NEEDS_HUB()}")
    if where.project is not None and not where.project.strip():
        raise InvalidArgument("The project is empty. If it came from a variable, check that.")
    return Filters(
        project=None if where.project is None else ProjectFilter.of(where.project, context.caller),
        provider=context.scope.registry.validate_name(where.provider),
        readers=tuple(each for each in context.scope.providers if each.name == where.provider),
        after=after,
        before=before,
    )


def describe_projects(known: Iterable[KnownProject]) -> ProjectsResult:
    return {"projects": [{"name": x.name, "session_count": x.session_count} for x in known]}
