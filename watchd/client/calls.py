"""Making a request: to the daemon, or in this process where there can be none."""

import math
import os
import time
from _thread import allocate_lock
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import TYPE_CHECKING, Protocol, Self, cast

from watchd.api.request import R, Request
from watchd.client.caller import describe_self
from watchd.client.connection import DAEMON_COMMAND, Dialler, Lost
from watchd.errors import Unavailable, WatchError, is_shortage
from watchd.settings.paths import Home
from watchd.util.garbage import collector_paused
from watchd.util.wire import Json

if TYPE_CHECKING:
    from watchd.api.progress import OnProgress, Progress
    from watchd.service.in_process import LocalEngine

_RETRY_SECONDS = 30.0  # An attempt to start a daemon can be slow to fail.


class Transport(Protocol):
    """Carries one call at a time: a socket to the daemon, or its stand-in within this process."""

    def call(
        self, caller: Json, method: str, params: Json, on_progress: Callable[[Json], None]
    ) -> object: ...

    def hang_up(self) -> None:
        """For another thread to call. It ends the call under way, or the next, with an error."""

    def close(self) -> None: ...


class Cancellation:
    """Lets another thread end one call."""

    def __init__(self) -> None:
        self.is_cancelled = False
        self._transport: Transport | None = None

    def cancel(self) -> None:
        self.is_cancelled = True
        if self._transport:
            self._transport.hang_up()

    def attach(self, transport: Transport) -> None:
        self._transport = transport
        if self.is_cancelled:
            raise Lost


class BaseClient:
    """Makes any request, and repeats it if the daemon is lost. Threads may share one client.

    ``caller`` says who asks; by default this process, as it is at each call. With an empty
    ``daemon_command`` no daemon is started, and with ``in_process`` none is used.
    """

    #: The ``Caller.face`` of its calls.
    face = "shell"

    def __init__(
        self,
        home: Home | None = None,
        caller: Json | None = None,
        *,
        daemon_command: Sequence[str] = DAEMON_COMMAND,
        in_process: bool = False,
    ) -> None:
        self.home = home or Home.locate()
        self._caller = caller
        self._daemon_command = daemon_command
        self._in_process = in_process
        self._no_daemon_until = -math.inf
        self._lock = allocate_lock()
        self._engine: LocalEngine | None = None
        self._opened = ExitStack()
        self._idle: list[Transport] = []
        self._under_way: set[Cancellation] = set()
        self._is_closed = False
        self._pid = os.getpid()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Calls that are under way, and any later ones, raise ``Unavailable``."""
        if os.getpid() != self._pid:
            return
        self._is_closed = True
        for call in tuple(self._under_way):
            call.cancel()
        while self._idle:
            self._idle.pop().close()
        with self._lock:
            self._engine = None
            self._opened.close()

    def call(
        self,
        request: Request[R],
        on_progress: "OnProgress | None" = None,
        *,
        caller: Json | None = None,
        cancellation: Cancellation | None = None,
    ) -> R:
        """Blocks, and raises a ``WatchError`` if the request fails."""
        # A connection that its caller may still hang up cannot be kept for the next call.
        may_keep, cancellation = cancellation is None, cancellation or Cancellation()
        self._under_way.add(cancellation)
        try:
            self._check_usable()
            caller = caller or self._caller or describe_self(request.session_names(), time.time())
            caller = {"face": self.face, **caller}
            result = self._send(request, on_progress, caller, cancellation, may_keep=may_keep)
            if later := request.follow_up(result):
                more = self._send(later, on_progress, caller, cancellation, may_keep=may_keep)
                return cast(R, cast(Json, result) | more)
            return result
        except Exception as error:
            if cancellation.is_cancelled:
                self._check_usable()
            if is_shortage(error):
                raise Unavailable.of_fault(error) from error
            raise
        finally:
            self._under_way.discard(cancellation)

    def _check_usable(self) -> None:
        if self._is_closed:
            raise Unavailable("This client has been closed. Connect again.")
        if os.getpid() != self._pid:  # Two processes on one socket would get each other's answers.
            raise Unavailable("This client belongs to the parent process. Connect again here.")

    def _send(
        self,
        request: Request[R],
        on_progress: "OnProgress | None",
        caller: Json,
        cancellation: Cancellation,
        *,
        may_keep: bool,
    ) -> R:
        params, dialler = request.as_params(), Dialler(self.home, self._daemon_command)

        def note(progress: Json) -> None:
            params.update(progress.get("resume", {}))  # So a repeat goes on from here.
            if on_progress:
                on_progress(cast("Progress", progress))

        while True:
            with ExitStack() as stack:
                connection = self._connect(request, dialler)
                transport, began = connection or self.engine().connect(), time.monotonic()
                stack.callback(transport.close)
                try:
                    cancellation.attach(transport)
                    result = transport.call(caller, request.operation, params, note)
                except Lost:
                    if cancellation.is_cancelled:
                        raise
                    dialler.note_loss(began)
                    continue
                if connection and may_keep and not self._idle:
                    stack.pop_all()
                    self._idle.append(connection)
                return cast(R, result)

    def engine(self) -> "LocalEngine":
        """The service in this process. It is opened on first use, and all calls share it."""
        import weakref  # Most commands need neither of these.

        with collector_paused():
            from watchd.service.in_process import local_engine

        with self._lock:
            self._check_usable()
            if self._engine is None:
                self._engine = self._opened.enter_context(local_engine(self.home))
                # If nobody closes the client, this does so at exit, while the engine's thread runs.
                weakref.finalize(self, self._opened.close)
            return self._engine

    def _connect(self, request: Request[object], dialler: Dialler) -> Transport | None:
        """None if the work must be done in this process."""
        if self._in_process or request.runs_in_caller:
            return None
        try:
            return self._idle.pop()
        except IndexError:
            if time.monotonic() < self._no_daemon_until and not request.needs_daemon:
                return None
        try:
            connection = dialler.connect()
        except WatchError:
            if self._engine is None:
                raise
            connection = None  # Settings that have gone bad must not end a series of waits.
        if connection is None:
            self._no_daemon_until = time.monotonic() + _RETRY_SECONDS
        return connection
