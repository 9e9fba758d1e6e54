"""Making requests from an asyncio loop. Each runs on the blocking client, in its own thread."""

import asyncio
import os
from collections import deque
from concurrent.futures import Future
from contextlib import suppress
from threading import Thread
from typing import Generic, Self

from watchd.api.progress import Progress, Report
from watchd.api.request import R, Request
from watchd.client.calls import BaseClient, Cancellation
from watchd.errors import Unavailable
from watchd.util.wire import Json


class BackgroundCall(Generic[R]):
    """A call that is under way from the moment it is made, even before there is an event loop.

    Its thread tells the loop of each report with a byte in a pipe, and of the result by closing
    the pipe. asyncio's own way uses a socket pair, on which a sandbox may forbid sending.
    """

    def __init__(self, client: BaseClient, request: Request[R], caller: Json | None) -> None:
        self._cancellation = Cancellation()
        self._reports: deque[Progress] = deque()
        self._outcome: Future[R] = Future()
        try:
            self._pipe_out, self._pipe_in = os.pipe()
        except OSError as error:
            raise Unavailable.of_fault(error) from error
        # An executor's thread would keep the program from ending until the call is answered.
        Thread(target=self._run, args=(client, request, caller), daemon=True).start()

    async def result(self, report: Report | None = None) -> R:
        """Await this once. Cancelling it hangs up, which ends the work in the daemon too."""
        try:
            while await self._read_pipe():
                progress = self._reports.popleft()
                if report:
                    await report(progress)
            return self._outcome.result()
        finally:
            self._cancellation.cancel()
            os.close(self._pipe_out)

    async def _read_pipe(self) -> bytes:
        loop, readable = asyncio.get_running_loop(), asyncio.Event()
        loop.add_reader(self._pipe_out, readable.set)
        try:
            await readable.wait()
        finally:
            loop.remove_reader(self._pipe_out)
        return os.read(self._pipe_out, 1)

    def _run(self, client: BaseClient, request: Request[R], caller: Json | None) -> None:
        try:
            result = client.call(
                request, self._pass_on, caller=caller, cancellation=self._cancellation
            )
            self._outcome.set_result(result)
        except BaseException as error:
            self._outcome.set_exception(error)
        finally:
            os.close(self._pipe_in)

    def _pass_on(self, progress: Progress) -> None:
        self._reports.append(progress)
        with suppress(BrokenPipeError):  # The call has been cancelled.
            os.write(self._pipe_in, b"\0")


class AsyncBaseClient:
    """Makes any number of requests at once, each on a connection of its own."""

    def __init__(self, client: BaseClient) -> None:
        self.home = client.home
        self._client = client

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._client.close()

    def start(self, request: Request[R], *, caller: Json | None = None) -> BackgroundCall[R]:
        return BackgroundCall(self._client, request, caller)

    async def call(
        self, request: Request[R], report: Report | None = None, *, caller: Json | None = None
    ) -> R:
        """Raises a ``WatchError`` if the request fails."""
        return await self.start(request, caller=caller).result(report)
