"""Prompting a Copilot session through our extension."""

import os
import time

from watchd.model import Caller
from watchd.providers.copilot.liveness import CopilotLiveness
from watchd.providers.delivery import (
    Asker,
    Closed,
    Delivery,
    MessageRoute,
    Undeliverable,
    Uninvited,
    Unwakeable,
    WaitAdvice,
    Waker,
)
from watchd.providers.kit.presence_records import prompting
from watchd.providers.kit.presence_records.record import PresenceRecord
from watchd.providers.peer_message import PeerMessage
from watchd.settings.paths import Home

_NO_EXTENSION = (
    "Copilot CLI takes a prompt only through ccwatch's extension, which does not run in this "
    'session. It needs `ccwatch install copilot`, and "experimental": true in {settings} or the '
    "flag --experimental"
)
_HEADLESS = "this is a headless run of Copilot CLI, which ends with its work"
_LOADING_SECONDS = 15.0  # A session that is resumed has its lock before it has its extensions.


class CopilotDelivery(Delivery):
    """Copilot gives the model any prompt as the user's, so a message goes as a pointer."""

    def __init__(self, liveness: CopilotLiveness) -> None:
        self._provider, self._liveness = liveness.extension.provider, liveness
        super().__init__(self._provider.title)

    def waker(self, session_id: str, asker: Asker, as_of: float) -> Waker:
        record = self._reach(session_id, as_of)
        return lambda prompt: self._send(record, os.urandom(8).hex(), prompt.text)

    def message_route(self, session_id: str, home: Home, as_of: float) -> MessageRoute:
        if self._liveness.presence(session_id, as_of).one_shot:
            raise Uninvited(_HEADLESS)
        try:
            record = self._reach(session_id, as_of)
        except Unwakeable as refusal:
            raise Undeliverable(str(refusal)) from None

        def send(message: PeerMessage) -> None:
            try:
                self._send(record, message.id, message.pointer)
            except Unwakeable as refusal:
                raise Undeliverable(str(refusal)) from None

        return MessageRoute(send)

    def wait_advice(self, session_id: str, caller: Caller) -> WaitAdvice:
        try:
            self._reach(session_id, time.monotonic())
        except Closed:
            return WaitAdvice.IN_TOOL
        except Unwakeable:
            return WaitAdvice.IN_ASYNC_SHELL
        return WaitAdvice.FOR_WAKE

    def _reach(self, session_id: str, as_of: float) -> PresenceRecord:
        if self._provider.sidecar_details(session_id).parent_id:
            raise Unwakeable("a subagent of Copilot CLI takes prompts only from its parent")
        seen = self._liveness.presence(session_id, as_of)
        if seen.one_shot:
            raise Closed(_HEADLESS)
        if not (seen.is_live or seen.hidden_because):
            raise Closed("no Copilot CLI has this session open")
        holder = self._liveness.extension.holder_of(session_id, as_of)
        if not (holder and (holder.pid or holder.is_hidden)):
            reason = _NO_EXTENSION.format(settings=f"{self._provider.root}/settings.json")
            raise Unwakeable(reason, WaitAdvice.IN_ASYNC_SHELL, _LOADING_SECONDS)
        return prompting.reachable(self._liveness.extension, session_id, as_of)

    def _send(self, record: PresenceRecord, prompt_id: str, text: str) -> None:
        prompting.send(self._liveness.extension.folder, record, prompt_id, text=text)
