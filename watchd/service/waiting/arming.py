"""Arming a watch: resolving its targets, and finding where it begins in each."""

import time
from collections.abc import Sequence
from contextlib import suppress
from functools import partial

import anyio
from anyio.abc import TaskGroup
from msgspec.structs import replace

from watchd.api.waits import Arm, ArmResult, Since
from watchd.discovery.registry import SessionRef
from watchd.errors import NotFound, WatchError
from watchd.hub.payloads import RemoteSession
from watchd.model import Condition
from watchd.service.context import Context
from watchd.service.waiting.remote_targets import LocalTarget, RemoteTargets, is_expected_id
from watchd.service.waiting.watches import Watches
from watchd.store.state import StateStore
from watchd.util.digest import digest
from watchd.util.durations import format_duration
from watchd.watch import arming, caveats
from watchd.watch.cursor import HUB_PREFIX, ChannelTarget, ExpectedTarget, Target, Watch
from watchd.watch.locate import first_answers
from watchd.watch.locate.locator import HeldSession, sessions_among
from watchd.watch.request import ValidatedArm
from watchd.watch.sources.channel import Channels

_EXPECTED_HERE = "A bare id is expected on this machine. For another, write ID@HOST."
_FORGOTTEN = "The watch is not remembered, because nothing can be stored here."
_OWN_END = "{}: this is your own session, whose turn cannot end while you wait for it here."
_SKIPPED = "a signal came {} ago, which this watch skips. To get it, use `--since start`"
_RECENT_SECONDS = 600


class Arming:
    """The handler of `arm`."""

    def __init__(
        self, state: StateStore, watches: Watches, channels: Channels, remote: RemoteTargets
    ) -> None:
        #: For what goes on after a request. Only the daemon lasts long enough to have it.
        self.background: TaskGroup | None = None
        self._state, self._watches, self._channels, self._remote = state, watches, channels, remote

    async def arm(self, context: Context, request: Arm) -> ArmResult:
        plan = ValidatedArm.of(request)
        if request.attempt and (earlier := await self._armed_before(request.attempt)):
            return armed_result(plan, arming.ArmedTargets([], [], []), earlier)
        channels = await self._arm_channels(plan.channels, request.since)
        armed = await self._arm_sessions(context, request, plan.watch)
        watch = replace(plan.watch, targets=(*armed.targets, *channels))
        cursor = await self._watches.cursors.write(watch)
        own = await context.caller_session()
        wants_end = watch.wants(Condition.TURN_END) or watch.wants(Condition.DONE)
        if own and wants_end and any(own.id == t.name for t in armed.targets):
            armed.warnings.append(_OWN_END.format(own.id))
        if not await self._watches.remember(own, watch, cursor, request.name) and request.name:
            armed.warnings.append(_FORGOTTEN)
        armed.warnings.extend(caveats.group_warnings(await self._skipped(channels, own)))
        armed.warnings.extend(context.scope.errors.messages.values())
        if request.attempt:
            with suppress(WatchError):  # A wait must work where nothing can be written.
                await self._state.put_handle(digest("arm", request.attempt), cursor.encode())
        return armed_result(plan, armed, cursor)

    async def _armed_before(self, attempt: str) -> str | None:
        with suppress(WatchError):
            if stored := await self._state.handle(digest("arm", attempt)):
                return stored[0].decode()
        return None

    async def _skipped(self, targets: list[Target], own: SessionRef | None) -> dict[str, list[str]]:
        """Each warning of a recent signal from before the watch, with its channels."""
        warned: dict[str, list[str]] = {}
        for target in (each for each in targets if isinstance(each, ChannelTarget)):
            if newest := await self._channels.store.newest_on(target.name, target.after):
                age, sender = time.time() - newest[0], newest[1]
                if 0 <= age < _RECENT_SECONDS and not (own and sender == own.id):
                    warned.setdefault(_SKIPPED.format(format_duration(age)), []).append(target.name)
        return warned

    async def _arm_channels(self, names: list[str], since: Since) -> list[Target]:
        armed = {}
        if shared := [name for name in names if name.startswith(HUB_PREFIX)]:
            hub = await self._remote.hub.open()
            armed = {x.name: x for x in await hub.arming.channels(shared, since)}
        return [
            armed.get(name) or await self._channels.target(name, from_start=since == "start")
            for name in names
        ]

    async def _arm_sessions(
        self, context: Context, request: Arm, watch: Watch
    ) -> arming.ArmedTargets:
        found = await self._resolve_locally(context, request, watch)
        named = _distinct(
            await self._remote.resolve(context, request, watch) if found is None else found
        )
        local = [each for each in named if not isinstance(each, RemoteSession)]
        armed = await self._arm_local(context, local, request, watch)
        if remotes := [each for each in named if isinstance(each, RemoteSession)]:
            hub = await self._remote.hub.open()
            there = await hub.arming.sessions(remotes, watch, request)
            armed.warnings.extend(there.warnings)
            positions = [at for at, each in enumerate(named) if isinstance(each, RemoteSession)]
            for at, target, status in zip(positions, there.targets, there.statuses, strict=True):
                armed.targets.insert(at, target)
                armed.statuses.insert(at, status)
        if any(map(is_expected_id, armed.targets)) and self._remote.is_joined:
            armed.warnings.append(_EXPECTED_HERE)
        arming.fit_last_turns(armed)
        return armed

    async def _resolve_locally(
        self, context: Context, request: Arm, watch: Watch
    ) -> list[LocalTarget] | None:
        """None if some name may mean a session on another machine."""
        if any("@" in name for name in request.sessions) and self._remote.is_joined:
            return None
        try:
            found = await anyio.to_thread.run_sync(
                lambda: [context.resolver.to_watch(x, request, watch) for x in request.sessions]
            )
        except NotFound:
            if self._remote.is_joined:
                return None
            raise
        return None if any(map(is_expected_id, found)) and self._remote.is_joined else found

    async def _arm_local(
        self, context: Context, named: list[LocalTarget], request: Arm, watch: Watch
    ) -> arming.ArmedTargets:
        if watch.wants(Condition.DONE) and request.since in ("now", "next"):
            named = [
                await first_answers.without_given(self._state, each)
                if isinstance(each, ExpectedTarget)
                else each
                for each in named
            ]
        locators = await self._watches.locators(context, watch, named, sessions_among(named))
        wanted = await anyio.to_thread.run_sync(locators.at_arming, named, request, context.as_of)
        sessions = sessions_among(wanted)
        has_states = watch.wants_blocked or watch.wants(Condition.IDLE)
        waits = {each: await self._watches.own_waits.of(each) for each in sessions if has_states}
        options = arming.ArmOptions(watch, request.since, request.waits_now, waits, context.masks)
        armed = await anyio.to_thread.run_sync(
            arming.arm, wanted, options, locators.scope, context.as_of
        )
        await locators.save()
        if self.background and not request.waits_now:
            for target in armed.targets:
                if isinstance(target, ExpectedTarget) and target.pid and not target.armed_at:
                    is_awaited = partial(self._is_awaited, watch)
                    self.background.start_soon(locators.observe_start, target, is_awaited)
        return armed

    def _is_awaited(self, watch: Watch) -> bool:
        return any(waiter.watch.id == watch.id for waiter in self._watches.own_waits.under_way)


def armed_result(plan: ValidatedArm, armed: arming.ArmedTargets, cursor: str) -> ArmResult:
    result: ArmResult = {
        "status": "armed",
        "cursor": cursor,
        "events": [],
        "targets": armed.statuses + [{"channel": name} for name in plan.channels],
        "warnings": armed.warnings,
    }
    for key in ("phrase", "channel"):
        if key in plan.minted:
            result[key] = plan.minted[key]
    return result


def _distinct(named: Sequence[LocalTarget | RemoteSession]) -> list[LocalTarget | RemoteSession]:
    """A session that is also named by its process is watched once, with the process."""
    held = {each.session for each in named if isinstance(each, HeldSession)}
    return [each for each in dict.fromkeys(named) if each not in held]
