"""The service inside the calling process, for when no daemon can be had."""

import asyncio
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import Context
from functools import partial
from queue import SimpleQueue

from anyio.from_thread import BlockingPortal, start_blocking_portal

from watchd.model import Caller
from watchd.service.service import Service, open_service
from watchd.settings.paths import Home
from watchd.util import malloc
from watchd.watch.truncate import Json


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
    def __init__(self, portal: BlockingPortal, service: Service) -> None:
        self.portal = portal
        self.service = service

    def call(
        self,
        caller: Json,
        method: str,
        params: Json,
        on_progress: Callable[[Json], None] | None = None,
    ) -> Json:
        """``on_progress`` runs in the calling thread, as it would with a daemon."""
        reports: SimpleQueue[Json | None] = SimpleQueue()

        async def report(progress: Json) -> None:
            reports.put(progress)

        call = partial(self.service.call, Caller.of(caller), method, report, **params)
        future = self.portal.start_task_soon(call)
        future.add_done_callback(lambda _: reports.put(None))
        try:
            for progress in iter(reports.get, None):
                if on_progress:
                    on_progress(progress)
            return future.result()
        finally:
            future.cancel()


@contextmanager
def local_engine(home: Home) -> Iterator[LocalEngine]:
    malloc.keep_small()
    with start_blocking_portal(backend_options={"loop_factory": PipeWokenLoop}) as portal:
        service = portal.wrap_async_context_manager(open_service(home))
        engine = LocalEngine(portal, service.__enter__())
        try:
            yield engine
        finally:
            # The caller's exception stays out of the task group, which would wrap it.
            service.__exit__(None, None, None)
