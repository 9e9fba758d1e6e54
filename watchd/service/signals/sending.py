"""Sending a signal."""

import time
from contextlib import suppress
from functools import partial

import anyio
from anyio.abc import TaskGroup

from watchd.api.signals import SendSignal, SignalResult
from watchd.discovery.registry import sandbox_settings
from watchd.errors import InvalidArgument, NotFound, ReadOnly, WatchError, quoted
from watchd.hub.loader import LazyHub
from watchd.service.context import Context
from watchd.store.signals import FindSender
from watchd.util.batching import Batcher, result_or_error
from watchd.util.digest import digest
from watchd.util.wire import MAX_BODY_BYTES
from watchd.watch.cursor import HUB_PREFIX
from watchd.watch.request import check_channel, check_name, check_text
from watchd.watch.sources.channel import Channels

#: Looking for a session costs more than a send, so only so many names are looked up in this time.
_MOST_LOOK_UPS, _LOOK_UP_SECONDS = 10, 60.0


class Signals:
    """The handler of `signal`."""

    def __init__(self, channels: Channels, hub: LazyHub, tasks: TaskGroup) -> None:
        self._channels = channels
        self._hub = hub
        self._find = Batcher(_senders_from, tasks)
        #: The session that each channel's name means, if any, as found since ``_looked_up_at``.
        self._namesakes: dict[str, str | None] = {}
        self._looked_up_at = 0.0

    async def signal(self, context: Context, request: SendSignal) -> SignalResult:
        channel, body, key = request.channel, request.body, request.key
        check_channel(channel)
        if len(body.encode(errors="replace")) > MAX_BODY_BYTES:
            raise InvalidArgument("The body is over 16 KiB. Write it to a file, and send the path.")
        check_text(body, "body")
        if key is not None:
            check_name(key, "key")
        find_sender = partial(_sender_of, context, await _claimed_sender(context, request.sender))
        own_id = f"sig_{digest(channel, key, request.attempt, size=8).hex()}"
        send = self._send_to_hub if channel.startswith(HUB_PREFIX) else self._channels.store.send
        waiters = self._channels.waiters(channel)  # Once it is stored, they leave with it.
        try:
            signal_id = await send(own_id, channel, key, body, find_sender)
        except ReadOnly as error:
            raise ReadOnly(f"{error} {await self._ways_to_send(context)}") from error
        self._channels.notify(channel)
        is_duplicate = signal_id != own_id
        result: SignalResult = {
            "signal_id": signal_id,
            "channel": channel,
            "duplicate": is_duplicate,
        }
        if channel.startswith(HUB_PREFIX) or not self._channels.sees_waiters:
            return result
        result["waiters"] = waiters
        is_watched = channel in self._channels.watched
        if not is_watched and (session_id := await self._session_called(context, channel)):
            result["warnings"] = [
                f"{quoted(channel)} is session {session_id}, and nobody watches a channel of that "
                "name. A signal prompts nobody. To reach the session, use `ccwatch ask` or the "
                "tool ask_session."
            ]
        return result

    async def _session_called(self, context: Context, name: str) -> str | None:
        if context.as_of - self._looked_up_at > _LOOK_UP_SECONDS:
            self._namesakes, self._looked_up_at = {}, time.monotonic()
        if name not in self._namesakes and len(self._namesakes) < _MOST_LOOK_UPS:
            self._namesakes[name] = None
            with suppress(WatchError):
                found = await anyio.to_thread.run_sync(context.resolver.without_search, name)
                self._namesakes[name] = found.id if found else None
        return self._namesakes.get(name)

    async def _send_to_hub(
        self, signal_id: str, channel: str, key: str | None, body: str, find_sender: FindSender
    ) -> str:
        hub = await self._hub.open()
        if isinstance(sender := await self._find(find_sender), WatchError):
            raise sender
        return await hub.streams.send(signal_id, channel, key, body, sender)

    async def _ways_to_send(self, context: Context) -> str:
        own = await context.caller_session()
        settings = sandbox_settings(self._channels.store.database.path.parent, own)
        return (
            "From a sandbox, use the MCP tool send_session_signal, which works there. "
            f"To let the shell send, the user can {settings}."
        )


async def _claimed_sender(context: Context, name: str | None) -> str | None:
    """None for the caller. It is only a claim, so a name that is no session here is kept."""
    if name is None or name == "self":
        return None
    if "@" not in name:
        with suppress(NotFound):
            return (await context.session(name, use_index=False)).id
    check_name(name, "sender")
    return name


def _sender_of(context: Context, claimed: str | None) -> str | None:
    """Blocks."""
    own = None if claimed else context.resolver.caller_session()
    sender = own.id if own else claimed
    check_text(sender or "", "sender")
    return sender


async def _senders_from(finders: list[FindSender]) -> list[str | WatchError | None]:
    """In a flood, going to a thread for each send would cost more than the rest of it."""
    return await anyio.to_thread.run_sync(lambda: list(map(result_or_error, finders)))
