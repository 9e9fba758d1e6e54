"""The service inside the calling process, for when no daemon can be had."""

import asyncio
import json
import os
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from contextvars import Context
from queue import SimpleQueue

from anyio.from_thread import BlockingPortal, start_blocking_portal

from watchd.api.progress import Progress
from watchd.model import Caller
from watchd.service.decoding import decode_request
from watchd.service.service import Service, open_service
from watchd.settings.paths import Home
from watchd.system import malloc
from watchd.util.wire import Json, frame


class PipeWokenLoop(asyncio.SelectorEventLoop):
    """asyncio wakes its loop through a socket pair, on which a sandbox may forbid sending."""

    def __init__(self) -> None:
        super().__init__()
        self._bell_out, self._bell_in = os.pipe()
        os.set_blocking(self._bell_in, False)
        self.add_reader(self._bell_out, os.read, self._bell_out, 4096)

    def call_soon_threadsafe(
        self, callback: Callable[..., object], *args: object, context: Context | None = None
    ) -> asyncio.Handle:
        handle = super().call_soon_threadsafe(callback, *args, context=context)
        with suppress(OSError):  # A full pipe will wake it anyway.
            os.write(self._bell_in, b"\0")
        return handle

    def close(self) -> None:
        if not self.is_closed():
            super().close()
            os.close(self._bell_out)
            os.close(self._bell_in)


class LocalEngine:
    """A service that runs on an event loop in a thread of this process."""

    def __init__(self, portal: BlockingPortal, service: Service) -> None:
        self.portal = portal
        self.service = service
        self.calls: set[Future[object]] = set()

    def connect(self) -> "LocalConnection":
        return LocalConnection(self)


class LocalConnection:
    """Stands in for a socket to the daemon."""

    def __init__(self, engine: LocalEngine) -> None:
        self._engine = engine
        self._running: Future[object] | None = None
        self._is_hung_up = False

    def call(
        self, caller: Json, method: str, params: Json, on_progress: Callable[[Json], None]
    ) -> object:
        """As from a daemon, all comes back as plain JSON, and in the calling thread."""
        reports: SimpleQueue[Progress | None] = SimpleQueue()

        async def report(progress: Progress) -> None:
            reports.put(progress)

        portal, service = self._engine.portal, self._engine.service
        request = decode_request(method, params)
        asker = Caller.of(caller, os.getpid())
        self._running = portal.start_task_soon(service.call, asker, request, report)
        self._running.add_done_callback(lambda _: reports.put(None))
        self._engine.calls.add(self._running)
        try:
            if self._is_hung_up:
                self._running.cancel()
            for progress in iter(reports.get, None):
                on_progress(json.loads(frame(progress)))
            return json.loads(frame(self._running.result()))
        finally:
            self._running.cancel()
            self._engine.calls.discard(self._running)

    def hang_up(self) -> None:
        self._is_hung_up = True
        if self._running:
            self._running.cancel()

    def close(self) -> None:
        pass


@contextmanager
def local_engine(home: Home) -> Iterator[LocalEngine]:
    malloc.keep_small()
    with start_blocking_portal(backend_options={"loop_factory": PipeWokenLoop}) as portal:
        service = portal.wrap_async_context_manager(open_service(home))
        engine = LocalEngine(portal, service.__enter__())
        try:
            yield engine
        finally:
            for call in tuple(engine.calls):  # Or the portal would wait for them to end.
                call.cancel()
            # The caller's exception stays out of the task group, which would wrap it.
            service.__exit__(None, None, None)
