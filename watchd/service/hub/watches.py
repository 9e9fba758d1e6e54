"""Waits for callers who may see the hub and nothing else of this machine.

Even this machine's own sessions are read from the hub, so only as far as they are shared.
"""

from msgspec.structs import replace

from watchd.api.waits import Arm, ArmResult, Wait, WaitResult
from watchd.errors import CursorInvalid, InvalidArgument, NotFound, quoted
from watchd.hub.hub import Hub
from watchd.hub.payloads import RemoteSession
from watchd.service.context import Context
from watchd.service.waiting.arming import armed_result
from watchd.service.waiting.watches import EXPIRED, Watches
from watchd.watch.arming import ArmedTargets, fit_last_turns
from watchd.watch.cursor import HUB_PREFIX, HubTarget, Watch
from watchd.watch.request import ValidatedArm, check_against, mismatch


class HubWatches:
    """The handlers of `arm` and `wait`, when they have ``hub``. No watch is remembered."""

    def __init__(self, hub: Hub, watches: Watches) -> None:
        self._hub, self._watches = hub, watches

    async def arm(self, context: Context, request: Arm) -> ArmResult:
        plan = ValidatedArm.of(request)
        if local := [name for name in plan.channels if not name.startswith(HUB_PREFIX)]:
            raise InvalidArgument(
                f"The channel {quoted(local[0])} stays on its own machine. "
                f"Use one whose name starts with `{HUB_PREFIX}`."
            )
        channels = await self._hub.arming.channels(plan.channels, request.since)
        armed = ArmedTargets([], [], [])
        if request.sessions:
            remotes = await self._remotes(request)
            armed = await self._hub.arming.sessions(remotes, plan.watch, request)
        fit_last_turns(armed)
        watch = replace(plan.watch, targets=(*armed.targets, *channels))
        return armed_result(plan, armed, await self._watches.cursors.write(watch))

    async def wait(self, context: Context, request: Wait) -> WaitResult:
        if (watch := await self._watches.cursors.read(request.cursor)) is None:
            return EXPIRED
        if not all(isinstance(each, HubTarget) for each in watch.targets):
            raise CursorInvalid(
                "This cursor has a target that is not in the hub. Wait with it on the machine "
                "that armed it, or arm a new watch here."
            )
        if request.restated:
            await self._check_restated(request.restated, watch)
        answer = await self._watches.answer(
            context, watch, full=request.full, bounded=request.bounded, **request.limit
        )
        return await self._watches.result(answer, watch, request.cursor)

    async def _remotes(self, request: Arm) -> list[RemoteSession]:
        found = await self._hub.look_up(request.sessions)
        if unknown := [each.session_id for each in found if not each.host]:
            raise NotFound(
                f"The hub has no session {quoted(unknown[0])}. For one that is new, write ID@HOST."
            )
        return list(dict.fromkeys(found))

    async def _check_restated(self, restated: Arm, watch: Watch) -> None:
        check_against(restated, watch)
        if not restated.sessions or watch.is_meant_by(set(restated.sessions)):
            return
        if not watch.is_meant_by({each.name for each in await self._remotes(restated)}):
            raise mismatch("session_id", watch)
