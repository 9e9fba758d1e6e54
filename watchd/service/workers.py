"""Starting a worker, stopping a session and going to its terminal, all in the calling process."""

import math
import os
import time
from collections.abc import Awaitable, Callable
from contextlib import ExitStack

import anyio
from msgspec.structs import replace

from watchd.api import workers as api
from watchd.api.waits import Arm
from watchd.errors import WatchError
from watchd.model import Caller, Glimpse, State
from watchd.service.context import Context
from watchd.service.waiting.arming import Arming
from watchd.service.waiting.remembered_watches import RememberedWatches
from watchd.service.waiting.watches import Watches
from watchd.settings.paths import Home
from watchd.store.workers import Worker
from watchd.watch.cursor import ExpectedTarget
from watchd.watch.locate import workers as locate
from watchd.watch.locate.process_search import EndedWithoutSession
from watchd.watch.overview.live import state_of
from watchd.watch.request import ValidatedArm
from watchd.workers import own_processes, panes, stopping
from watchd.workers.starting import WorkerStart

#: How long `run` looks for the session before it leaves that to the wait.
_SESSION_SECONDS = 30.0
_LOOK_SECONDS = 0.1


class Workers:
    """The handlers of `run`, `stop` and `attach`."""

    def __init__(
        self,
        home: Home,
        arming: Arming,
        watches: Watches,
        remembered: RememberedWatches,
        context_of: Callable[[Caller], Awaitable[Context]],
    ) -> None:
        self._home, self._arming, self._watches = home, arming, watches
        self._remembered, self._context_of = remembered, context_of

    async def run(self, context: Context, request: api.Run) -> api.RunResult:
        deadline = request.limit["deadline"] or math.inf
        ValidatedArm.of(_arm_request(request, os.getpid()))  # So that a mistake starts nothing.
        start = WorkerStart(request, context.caller, self._home)
        with ExitStack() as turn:
            worker = await anyio.to_thread.run_sync(start.begin, turn)
            try:
                context = await self._context_with(context, worker, start.command)
                armed = await self._arming.arm(context, _arm_request(request, worker.pid))
                if request.name:
                    await self._remembered.pass_name(request.name, armed["cursor"])
                result = start.result(worker, armed)
                await context.report({"started": result})
                give_up = time.monotonic() + min(deadline - time.time(), _SESSION_SECONDS)
                return await self._with_session(context, result, worker, give_up)
            except EndedWithoutSession:
                raise await anyio.to_thread.run_sync(start.failure, worker) from None
            except WatchError as error:
                message = f"{error} The worker was started, as process {worker.pid}."
                raise type(error)(
                    message, **error.details, pid=worker.pid, log=worker.log
                ) from None

    async def _context_with(self, context: Context, worker: Worker, command: list[str]) -> Context:
        """A worker may end, or hide its command line, before it is first looked at."""
        seen = Glimpse(worker.started_at, os.fsdecode(worker.directory), tuple(command))
        caller = replace(context.caller, glimpses=context.caller.glimpses | {worker.pid: seen})
        informed = await self._context_of(caller)
        informed.masks, informed.report = context.masks, context.report
        return informed

    async def _with_session(
        self, context: Context, result: api.RunResult, worker: Worker, give_up: float
    ) -> api.RunResult:
        """Looks until the worker has a session, has ended, or is seen to sit at a dialog."""
        watch = await self._watches.cursors.read(result["cursor"])
        if not (watch and isinstance(target := watch.targets[0], ExpectedTarget)):
            return result | {"session_id": result["targets"][0]["session_id"]}
        locators = await self._watches.locators(context, watch, [target], ())
        search, status = locators[target].search, result["targets"][0]
        assert search is not None
        while True:
            look = worker, search, locators.scope, time.monotonic()
            session = await anyio.to_thread.run_sync(locate.look_for, *look)
            await locators.save()
            if session:
                status |= {"session_id": session.id, "provider": session.provider.name}
                status["state"] = await anyio.to_thread.run_sync(state_of, session, {})
                del status["expecting"]
                return result | {"session_id": session.id}
            delay = await anyio.to_thread.run_sync(search.delay, time.monotonic())
            if delay.dialog:
                status["state"] = State.BLOCKED
                result["warnings"].append(f"The worker is asking a person: {delay.dialog}")
                return result
            if time.monotonic() >= give_up:
                said = f" Its last lines: {lines}" if (lines := worker.last_lines()) else ""
                result["warnings"].append(f"The worker has no session so far.{said}")
                return result
            await anyio.sleep(_LOOK_SECONDS)

    async def stop(self, context: Context, request: api.Stop) -> api.StopResult:
        own = await _named(context, request.session)
        return await anyio.to_thread.run_sync(stopping.stop, own, context.scope.workers)

    async def attach(self, context: Context, request: api.Attach) -> api.AttachResult:
        return await anyio.to_thread.run_sync(panes.attach, await _named(context, request.session))


async def _named(context: Context, name: str) -> own_processes.OwnProcesses:
    return await anyio.to_thread.run_sync(
        own_processes.named, name.strip(), context.resolver, context.scope
    )


def _arm_request(request: api.Run, pid: int) -> Arm:
    return Arm(
        [f"pid:{pid}"],
        until=request.until,
        phrase=request.phrase,
        stalled=request.stalled,
        channels=request.channels,
        all=request.all,
        fail_fast=request.fail_fast,
        ignore_background=request.ignore_background,
        name=request.name,
        expect=True,
    )
