"""Sending a signal."""

import secrets
from contextlib import suppress

import anyio
from anyio.abc import TaskGroup

from watchd.batching import Batcher
from watchd.errors import InvalidArgument, NotFound, ReadOnly
from watchd.hub.gate import Gate
from watchd.model import digest
from watchd.providers.roster import Session, sandbox_settings
from watchd.service.context import Context
from watchd.watch.channels import Channels
from watchd.watch.conditions import check_channel, check_name, check_text
from watchd.watch.cursor import HUB_PREFIX
from watchd.watch.results import Json
from watchd.wire import MAX_BODY_BYTES


class Signals:
    def __init__(self, channels: Channels, gate: Gate, tasks: TaskGroup) -> None:
        self._channels = channels
        self._gate = gate
        self._identify = Batcher(_sessions_of, tasks)

    async def send(
        self,
        context: Context,
        channel: str,
        body: str,
        key: str | None = None,
        sender: str | None = None,
        attempt: str | None = None,
    ) -> Json:
        """``attempt`` names one send, so that repeating it posts nothing and answers the same."""
        check_channel(channel)
        if len(body.encode(errors="replace")) > MAX_BODY_BYTES:
            raise InvalidArgument("The body is over 16 KiB. Write it to a file, and send the path.")
        check_text(body, "body")
        if key is not None:
            check_name(key, "key")
        claim = await self._sender(context, sender)
        check_text(claim or "", "sender")  # It would fail every send that shares its commit.
        own_id = f"sig_{digest(channel, key, attempt or secrets.token_hex(16), size=8).hex()}"
        is_shared = channel.startswith(HUB_PREFIX)
        store = (await self._gate.open()).streams if is_shared else self._channels.store
        try:
            signal_id = await store.send(own_id, channel, key, body, claim)
        except ReadOnly as error:
            raise ReadOnly(f"{error} {await self._ways_to_send(context)}") from error
        self._channels.ring(channel)
        return {"signal_id": signal_id, "channel": channel, "duplicate": signal_id != own_id}

    async def _sender(self, context: Context, name: str | None) -> str | None:
        """Only a claim, so a name that is no session here is passed on as it is."""
        if name in (None, "self"):
            own = await self._identify(context)
            return own.id if own else None
        assert name is not None
        if "@" not in name:
            with suppress(NotFound):
                return (await context.session(name, use_index=False)).id
        check_name(name, "sender")
        return name

    async def _ways_to_send(self, context: Context) -> str:
        own = await context.caller_session()
        settings = sandbox_settings(self._channels.store.database.path.parent, own)
        return (
            "From a sandbox, use the MCP tool send_session_signal, which works there. "
            f"To let the shell send, the user can {settings}."
        )


async def _sessions_of(callers: list[Context]) -> list[Session | None]:
    """In a flood, going to a thread for each send would cost more than the rest of it."""
    return await anyio.to_thread.run_sync(lambda: [x.resolver.caller_session() for x in callers])
