"""The daemon's life: it listens until it is stopped, replaced, or no longer needed."""

import gc
import math
import os
import resource
import signal
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from functools import partial

import anyio
from anyio.abc import SocketListener, SocketStream, TaskGroup

from watchd.daemon.connection import Conversation, Guest
from watchd.daemon.log import open_log
from watchd.daemon.supervision import replace_supervisor
from watchd.errors import Unavailable, WatchError
from watchd.providers.base import Provider
from watchd.service.service import Service, open_service
from watchd.settings.config import Settings
from watchd.settings.paths import Home
from watchd.system import malloc
from watchd.system.locks import locked
from watchd.util.log import log
from watchd.util.times import format_time
from watchd.util.wire import PING_SECONDS, PROTOCOL, Json
from watchd.version import __version__

_HANDOVER_SECONDS = 3.0  # The last daemon may still be leaving.
_PRUNE_SECONDS = 3600.0
_FIRST_PRUNE_SECONDS = 1.0  # A store that another process keeps locked must not delay the start.
_ACCEPT_BACKOFF_SECONDS = 0.1
_WANTED_DESCRIPTORS = 10240
_OBJECTS_BETWEEN_COLLECTIONS = 5000  # One search holds fewer, so it causes no collection.
_SWITCH_SECONDS = 0.0005  # An indexing thread must not keep the interpreter from a waiter for long.


def run(
    home: Home,
    mcp: Guest,
    supervisor_command: Sequence[str],
    on_ready: Callable[[], None],
    *,
    stays: bool = False,
) -> None:
    """With ``stays`` it never exits for being idle."""
    settings = Settings.load(home)
    if stays:
        settings = settings._replace(idle_exit=math.inf)
    os.umask(0o077)
    sys.setswitchinterval(_SWITCH_SECONDS)
    gc.freeze()  # Or each full collection would stop every wait to go through the modules.
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    malloc.keep_small()
    _allow_more_descriptors()
    with ExitStack() as stack:
        try:
            home.create()
            stack.enter_context(locked(home.daemon_lock, _HANDOVER_SECONDS))
            stack.callback(open_log(home).close)
        except TimeoutError:
            raise Unavailable(
                "A daemon is already running. `ccwatch daemon stop` ends it."
            ) from None
        except OSError as error:
            raise Unavailable(f"Cannot write in {home.path}: {error.strerror}. Check it.") from None
        try:
            anyio.run(Daemon(home, settings, mcp, supervisor_command).serve, on_ready)
        except Exception as error:
            log.exception("The daemon failed")
            raise Unavailable.of_fault(error, home.log) from error


def _allow_more_descriptors() -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = _WANTED_DESCRIPTORS if hard == resource.RLIM_INFINITY else hard
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))


async def _known_providers(service: Service) -> Sequence[Provider]:
    return (await service.known_scope()).providers


class Daemon:
    """The socket's listener, and the tasks that run for as long as it does."""

    def __init__(
        self, home: Home, settings: Settings, mcp: Guest, supervisor_command: Sequence[str]
    ) -> None:
        self._home = home
        self._settings = settings
        self._mcp = mcp
        self._start_supervisor = partial(replace_supervisor, home, supervisor_command)
        self._connections: set[Conversation] = set()
        self._started_at = time.time()
        self._needed_at = time.monotonic()
        self._socket_inode: int | None = None

    async def serve(self, on_ready: Callable[[], None]) -> None:
        async with open_service(self._home) as service, anyio.create_task_group() as tasks:
            self._running = tasks.cancel_scope
            pruned = anyio.Event()
            tasks.start_soon(self._keep_pruning, service, pruned)
            with anyio.move_on_after(_FIRST_PRUNE_SECONDS):
                await pruned.wait()
            with self._home.socket_address() as address:
                listener = await anyio.create_unix_listener(address)
            self._socket_inode = self._inode()
            subscription = service.notifier.subscribe(self._check_socket)
            subscription.follow(frozenset({str(self._home.socket)}))
            service.supervision.start_supervisor = self._start_supervisor
            await tasks.start(service.messages.serve)
            await tasks.start(service.wakes.serve)
            tasks.start_soon(self._stop_on_signal)
            if not service.supervision.is_needed:
                replace_supervisor(self._home, None)
            tasks.start_soon(self._ping_and_exit_when_idle, service)
            service.arming.background = tasks
            service.channels.sees_waiters = True
            tasks.start_soon(service.hub.serve)
            tasks.start_soon(service.followers.serve, service.own_context)
            known = partial(_known_providers, service) if self._settings.background else None
            await tasks.start(service.indexer.serve, known)
            log.info("ccwatch %s is listening, as process %d", __version__, os.getpid())
            on_ready()
            async with listener:
                await self._accept(listener, service, tasks)

    async def _accept(self, listener: SocketListener, service: Service, tasks: TaskGroup) -> None:
        while True:
            try:
                tasks.start_soon(self._serve_client, await listener.accept(), service)
            except (OSError, anyio.BrokenResourceError):
                log.warning("Cannot accept a client; descriptors may have run out")
                await anyio.sleep(_ACCEPT_BACKOFF_SECONDS)

    async def _serve_client(self, stream: SocketStream, service: Service) -> None:
        own = {"status": lambda: self._status(service), "stop": lambda: self._stop("asked to")}
        self._connections.add(connection := Conversation(stream, service, self._mcp, own))
        try:
            await connection.serve()
        except Exception:
            log.exception("A connection failed")
        finally:
            self._connections.discard(connection)
            self._needed_at = time.monotonic()

    async def _ping_and_exit_when_idle(self, service: Service) -> None:
        while True:
            await anyio.sleep(min(PING_SECONDS, max(0.1, self._settings.idle_exit / 4)))
            for connection in self._connections:
                connection.ping()
            has_duties = service.supervision.is_needed or service.hub.membership
            if self._connections or has_duties or service.indexer.is_busy:
                self._needed_at = time.monotonic()
            elif time.monotonic() - self._needed_at > self._settings.idle_exit:
                self._stop("idle")

    async def _keep_pruning(self, service: Service, pruned: anyio.Event) -> None:
        while True:
            try:
                await service.prune()
            except WatchError as error:
                log.warning("Cannot prune: %s", error)
            pruned.set()
            await anyio.sleep(_PRUNE_SECONDS)

    async def _stop_on_signal(self) -> None:
        with anyio.open_signal_receiver(signal.SIGTERM, signal.SIGINT, signal.SIGHUP) as signals:
            self._stop((await anext(signals)).name)

    def _check_socket(self) -> None:
        if self._inode() != self._socket_inode and not self._running.cancel_called:
            self._stop("its socket is gone")

    def _inode(self) -> int | None:
        with suppress(OSError):
            return self._home.socket.stat().st_ino
        return None

    def _status(self, service: Service) -> Json:
        return {
            "running": True,
            "pid": os.getpid(),
            "version": __version__,
            "protocol": PROTOCOL,
            "started_at": format_time(self._started_at),
            "clients": len(self._connections) - 1,
            "waits": service.under_way["wait"] + service.under_way["ask_waiter"],
            "wakes": service.wakes.delivery.open_count,
            "messages": service.messages.delivery.open_count,
            "socket": str(self._home.socket),
            "log": str(self._home.log),
        }

    def _stop(self, reason: str) -> Json:
        log.info("Stopping: %s", reason)
        self._running.cancel()
        if self._inode() == self._socket_inode:
            self._home.socket.unlink(missing_ok=True)
        return {"pid": os.getpid()}
