"""Asking a session's machine whether what the hub has of the session is still true."""

import time

import anyio

from watchd.hub.db.listener import HEARTBEAT_SECONDS, HostReply, Listener
from watchd.hub.db.streams import StreamPage
from watchd.hub.payloads import ActiveState
from watchd.model import Condition
from watchd.tail.notify import Callback
from watchd.watch.cursor import Watch

_STALL_SECONDS = 0.5


class Staleness:
    """Whether the session's machine has confirmed what a wait first read. It asks when needed."""

    def __init__(self, first: StreamPage) -> None:
        self.first = first
        #: Set when the answer matters, and so has to be asked for.
        self.needs_reply = anyio.Event()
        #: The machine's latest reply, and the latest after which a page has been read.
        self.newest: HostReply | None = None
        self.reply: HostReply | None = None
        self.asking = anyio.CancelScope()
        self._is_unanswered = False
        #: From when another reply is wanted, on the monotonic clock, and that reply.
        self._due_at = float("inf")
        self._is_scheduled = anyio.Event()
        self._late: HostReply | None = None

    @property
    def is_pending(self) -> bool:
        is_awaited = self.needs_reply.is_set() and not self.reply
        is_due = self._due_at <= time.monotonic() and not self._late
        return ((is_awaited or is_due) and not self._is_unanswered) or self.newest is not self.reply

    def needs_confirming(self, active: ActiveState, page: StreamPage) -> bool:
        """A daemon that dies leaves its last states behind, so an old one may no longer be true."""
        is_confirmed = self.reply or page.heard_at > self.first.now
        return not is_confirmed and active in self.first.status.all_active_states

    def has_reply_since(self, moment: float) -> bool:
        """Whether the page was read after a reply from then or later. If not, it asks then."""
        self._due_at = min(self._due_at, moment)
        self._is_scheduled.set()
        return self._late is not None and self.newest is self.reply

    async def keep_asking(
        self, listener: Listener, name: str, watch: Watch, on_change: Callback
    ) -> None:
        async def ask() -> HostReply | None:
            reply = (await listener.ask([name])).get(name)
            self.newest, self._is_unanswered = reply or self.newest, reply is None
            on_change()
            return reply

        async def ask_when_due() -> None:
            await self._is_scheduled.wait()
            await anyio.sleep(max(0, self._due_at - time.monotonic()))
            while (reply := await ask()) is None:  # noqa: ASYNC110
                await anyio.sleep(HEARTBEAT_SECONDS)
            self._late = reply

        with self.asking:
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(ask_when_due)
                await self.needs_reply.wait()
                while (pause := _pause_after(await ask(), watch)) is not None:  # noqa: ASYNC110
                    await anyio.sleep(pause)


def _pause_after(reply: HostReply | None, watch: Watch) -> float | None:
    """Seconds until it asks again, if it must. Only the machine can tell of a stall."""
    if reply is None or not reply.is_shared:
        return HEARTBEAT_SECONDS
    if not watch.wants(Condition.STALLED):
        return None
    left = watch.stalled - (reply.stall.quiet_for if reply.stall else 0)
    return max(_STALL_SECONDS, left if left > 0 else watch.stalled)
