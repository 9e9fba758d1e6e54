"""Calls to the service that do not block the screen, and that can be called off."""

import asyncio
from concurrent.futures import Future
from contextlib import AbstractContextManager, ExitStack, nullcontext
from threading import Lock, Thread

from ccwatch_cli.wiring import in_process
from watchd.client.caller import describe_self
from watchd.client.connection import DAEMON_COMMAND, Client, Engine, Json
from watchd.settings.paths import Home


class Call:
    """Under way from the moment it is made, even before there is an event loop."""

    def __init__(self, client: Client, method: str, params: Json) -> None:
        self._client = client
        self._future: Future[Json] = Future()
        self._future.set_running_or_notify_cancel()
        # Not an executor's thread, which would keep the program from ending until it is answered.
        Thread(target=self._run, args=(method, params), daemon=True).start()

    async def answer(self) -> Json:
        """Cancelling this hangs up, which stops the daemon's work."""
        try:
            return await asyncio.wrap_future(self._future)
        finally:
            self._client.hang_up()

    def _run(self, method: str, params: Json) -> None:
        try:
            with self._client:
                result = self._client.call(method, **params)
        except Exception as error:
            self._future.set_exception(error)
        else:
            self._future.set_result(result)


class Backend(ExitStack):
    """Each call has a connection of its own. With no daemon, all share one engine."""

    def __init__(self) -> None:
        super().__init__()
        self.home = Home.locate()
        self._caller = describe_self()
        self._engine: Engine | None = None
        self._opening = Lock()

    def begin(self, method: str, /, **params: object) -> Call:
        # A daemon that would not start once is not tried again at every key.
        command = () if self._engine else DAEMON_COMMAND
        return Call(Client(self.home, self._caller, command, self._shared), method, params)

    async def call(self, method: str, /, **params: object) -> Json:
        return await self.begin(method, **params).answer()

    def _shared(self, home: Home) -> AbstractContextManager[Engine]:
        with self._opening:
            self._engine = self._engine or self.enter_context(in_process(home))
        return nullcontext(self._engine)
