"""The connection on which a machine listens. A notification can be lost, so it only says: read."""

import secrets
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import chain

import anyio
import msgspec
from anyio.abc import TaskGroup
from msgspec import Struct

from watchd.errors import Unavailable
from watchd.hub.db.connect import Connection, closing, translate_errors
from watchd.hub.db.pool import Pool, as_json
from watchd.hub.membership import Membership
from watchd.hub.payloads import RemoteSession, Stall
from watchd.tail.notify import Callback
from watchd.util.batching import Batcher, as_watch_error

#: How often it checks in, which detects a silent connection. Every waiter then reads too.
HEARTBEAT_SECONDS = 3.0
ASK_SECONDS = 3.0
_ASK_AGAIN_SECONDS = 0.7  # A machine that was just connecting has missed the question.
_FIRST_RETRY_SECONDS, _LAST_RETRY_SECONDS = 0.1, 2.0
_CHANGES, _QUESTIONS = "ccwatch", "ccwatch_talk"


class HostQuestion(Struct, tag="Question"):
    """Asks a session's machine to send all that it has of it now."""

    token: str
    session_id: str
    host: str
    #: Its prose is wanted, and not its events.
    for_prose: bool = False


class HostReply(Struct, tag="Reply"):
    """A machine's answer to a question, given once the hub has all that was asked for."""

    token: str
    is_shared: bool
    stall: Stall | None = None
    #: When the question came, on the machine's clock. A release that lacks `done` does not say.
    asked_at: float = 0.0


class Listener:
    """Tells waiters of changes, carries questions between machines, and sends the heartbeat."""

    def __init__(self, pool: Pool, tasks: TaskGroup) -> None:
        #: Set while it listens. ``lost`` is set, and replaced, each time that ends.
        self.listening, self.lost = anyio.Event(), anyio.Event()
        self.on_question: Callable[[HostQuestion], None] | None = None
        #: How many sessions are still to be sent. None until the hub has their present states.
        self.unsent: Callable[[], int | None] = lambda: None
        self._pool, self.tasks = pool, tasks
        self._callbacks: defaultdict[str, set[Callback]] = defaultdict(set)
        self._awaited: dict[str, Callable[[HostReply], None]] = {}
        self.send = Batcher(self._send_all, tasks)
        self._attempt: anyio.CancelScope | None = None

    def start(self) -> None:
        if self._attempt is None:
            self._attempt = anyio.CancelScope()
            self.tasks.start_soon(self._keep_listening)

    def restart(self) -> None:
        if self._attempt:
            self._attempt.cancel()

    def listen(self, stream: str, on_change: Callback) -> None:
        self._callbacks[stream].add(on_change)
        self.start()

    def leave(self, stream: str, on_change: Callback) -> None:
        self._callbacks[stream].discard(on_change)
        if not self._callbacks[stream]:
            del self._callbacks[stream]

    async def ask(self, streams: Sequence[str], *, for_prose: bool = False) -> dict[str, HostReply]:
        """Asks each session's machine to send what it has. Late replies are left out."""
        tokens = {secrets.token_hex(8): RemoteSession.of(stream) for stream in streams}
        questions = [HostQuestion(t, x.session_id, x.host, for_prose) for t, x in tokens.items()]
        replies, complete = dict[str, HostReply](), anyio.Event()

        def note(reply: HostReply) -> None:
            replies[tokens[reply.token].name] = reply
            if len(replies) == len(tokens):
                complete.set()

        self.start()
        self._awaited |= dict.fromkeys(tokens, note)
        try:
            with anyio.move_on_after(ASK_SECONDS), suppress(Unavailable):
                await self.listening.wait()
                while left := [x for x in questions if tokens[x.token].name not in replies]:
                    await self.send(left)
                    with anyio.move_on_after(_ASK_AGAIN_SECONDS):
                        await complete.wait()
        finally:
            for token in tokens:
                del self._awaited[token]
        return replies

    async def _send_all(self, groups: list[Sequence[HostQuestion | HostReply]]) -> list[None]:
        lines = [as_json(each) for group in groups for each in group]
        sql = "SELECT pg_notify(%s, line) FROM unnest(%s::text[]) AS line"
        await self._pool.rows(sql, (_QUESTIONS, lines), urgent=True)
        return [None] * len(groups)

    async def _keep_listening(self) -> None:
        pause = _FIRST_RETRY_SECONDS
        while True:
            with anyio.CancelScope() as self._attempt:
                try:
                    await self._listen(self._pool.membership)
                except Exception as error:
                    failure = as_watch_error(error)
                    self._pool.last_error = failure if isinstance(failure, Unavailable) else None
            if self.listening.is_set():
                pause = _FIRST_RETRY_SECONDS
                self.lost.set()
                self.listening, self.lost = anyio.Event(), anyio.Event()
            self._pool.close()
            self._notify_all()
            await anyio.sleep(pause)
            pause = min(2 * pause, _LAST_RETRY_SECONDS)

    async def _listen(self, membership: Membership) -> None:
        with closing(await self._pool.connect(membership)) as connection:
            with translate_errors(membership):
                await connection.execute(f"LISTEN {_CHANGES}; LISTEN {_QUESTIONS}")
            identity = await self._pool.check_in(connection, membership)
            self.listening.set()
            while self._pool.membership == membership:
                self._notify_all()
                with translate_errors(membership, 2 * HEARTBEAT_SECONDS + 1):
                    await self._receive(connection, membership.host)
                if await self._pool.check_in(connection, membership, self.unsent()) != identity:
                    return  # It was restored under this connection, and lacks what was sent.
                self._pool.close(only_unused=True)

    async def _receive(self, connection: Connection, host: str) -> None:
        async for notice in connection.notifies(timeout=HEARTBEAT_SECONDS):
            if notice.channel == _CHANGES:
                for on_change in tuple(self._callbacks.get(notice.payload, ())):
                    on_change()
                continue
            with suppress(msgspec.DecodeError):  # A later version may have more to say.
                said = msgspec.json.decode(notice.payload, type=HostQuestion | HostReply)
                if isinstance(said, HostReply) and said.token in self._awaited:
                    self._awaited[said.token](said)
                elif isinstance(said, HostQuestion) and said.host == host and self.on_question:
                    self.on_question(said)

    def _notify_all(self) -> None:
        for on_change in list(chain.from_iterable(self._callbacks.values())):
            on_change()
