"""The client for the socket at which our extension takes prompts."""

import json
import os
import socket
import time
from pathlib import Path

from watchd.model import Caller
from watchd.providers.kit.presence_records.liveness import RecordLiveness
from watchd.providers.kit.presence_records.record import PresenceRecord
from watchd.providers.parts.delivery import (
    Asker,
    Closed,
    Delivery,
    MessageRoute,
    Undeliverable,
    Unwakeable,
    WaitAdvice,
    Waker,
)
from watchd.providers.peer_message import PeerMessage
from watchd.providers.wake_prompt import WakePrompt
from watchd.settings.paths import Home
from watchd.system import processes
from watchd.tail.records import object_in
from watchd.util.wire import Json

_REPLY_SECONDS = 10.0
_PATIENCE_SECONDS = 60.0
_MOST_REPLY_BYTES = 1 << 16


class RecordDelivery(Delivery):
    """The model gets what the extension sends as the user's words, so a message is a pointer."""

    def __init__(self, liveness: RecordLiveness) -> None:
        super().__init__(liveness.provider.title)
        self.liveness = liveness

    def receiver_of(self, session_id: str, as_of: float) -> PresenceRecord:
        """The record of the process that would take a prompt. Raises ``Unwakeable``."""
        title, name = self.liveness.provider.title, self.liveness.provider.name
        holder = self.liveness.holder_of(session_id, as_of)
        if holder is None:
            raise Unwakeable(
                f"no {title} that has ccwatch's extension has this session open "
                f"(`ccwatch install {name}` adds it, from {title}'s next start)",
                WaitAdvice.IN_SHELL,
            )
        if not (holder.pid or holder.is_hidden):
            raise Closed(f"no {title} has this session open")
        if holder.record.headless:
            raise Closed(f"this is a headless run of {title}, which ends with its work")
        if holder.pid and processes.is_suspended(holder.pid):
            raise Closed(f"the {title} that has this session is suspended")
        if not holder.record.socket:
            reason = f"ccwatch's extension in this {title} has no socket open"
            raise Unwakeable(reason, patience=_PATIENCE_SECONDS)
        return holder.record

    def waker(self, session_id: str, asker: Asker, as_of: float) -> Waker:
        record = self.receiver_of(session_id, as_of)

        def wake(prompt: WakePrompt) -> None:
            send(self.liveness.folder, record, os.urandom(8).hex(), text=prompt.text)

        return wake

    def message_route(self, session_id: str, home: Home, as_of: float) -> MessageRoute:
        try:
            record = self.receiver_of(session_id, as_of)
        except Unwakeable as refusal:
            raise Undeliverable(str(refusal)) from None

        def deliver(message: PeerMessage) -> None:
            try:
                send(self.liveness.folder, record, message.id, text=message.pointer)
            except Unwakeable as refusal:
                raise Undeliverable(str(refusal)) from None

        return MessageRoute(deliver)

    def wait_advice(self, session_id: str, caller: Caller) -> WaitAdvice:
        holder = self.liveness.holder_of(session_id, time.monotonic())
        if holder is None:
            return WaitAdvice.IN_SHELL
        return WaitAdvice.FOR_WAKE if holder.record.socket else WaitAdvice.IN_TOOL


def send(folder: str, record: PresenceRecord, prompt_id: str, **fields: object) -> Json:
    """Gives the extension a prompt, and returns what its handler did. Raises ``Unwakeable``.

    The extension takes each id once, so a send that has failed can be repeated.
    """
    # A sandbox may be able to connect. It cannot write here, so the prompt goes in a file.
    file = Path(folder, f"{os.urandom(16).hex()}.prompt")
    try:
        file.write_text(json.dumps({**fields, "session": record.session, "id": prompt_id}))
        with (
            Home(folder).socket_address(os.path.basename(record.socket or "")) as address,
            socket.socket(socket.AF_UNIX) as peer,
        ):
            peer.settimeout(_REPLY_SECONDS)
            peer.connect(address)
            peer.sendall(f"{file.name}\n".encode())
            with peer.makefile("rb") as replies:
                if (reply := object_in(replies.readline(_MOST_REPLY_BYTES))) is None:
                    raise ValueError("no reply that can be read")
    except (OSError, ValueError) as error:
        reason = f"ccwatch's extension in the agent does not answer ({error})"
        raise Unwakeable(reason, patience=_PATIENCE_SECONDS) from None
    finally:
        if file.exists():
            file.unlink(missing_ok=True)
    if "error" in reply:
        raise Unwakeable(f"the agent did not take the prompt ({reply['error']})")
    return reply
