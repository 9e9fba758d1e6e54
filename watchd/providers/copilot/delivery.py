"""Prompting a Copilot session through our extension."""

import time

from watchd.model import Caller
from watchd.providers.copilot.liveness import CopilotLiveness
from watchd.providers.kit.presence_records.prompting import RecordDelivery
from watchd.providers.kit.presence_records.record import PresenceRecord
from watchd.providers.parts.delivery import (
    Closed,
    MessageRoute,
    Uninvited,
    Unwakeable,
    WaitAdvice,
)
from watchd.settings.paths import Home

_NO_EXTENSION = (
    "Copilot CLI takes a prompt only through ccwatch's extension, which does not run in this "
    'session. It needs `ccwatch install copilot`, and "experimental": true in {settings} or the '
    "flag --experimental"
)
_HEADLESS = "this is a headless run of Copilot CLI, which ends with its work"
_LOADING_SECONDS = 15.0  # A session that is resumed has its lock before it has its extensions.


class CopilotDelivery(RecordDelivery):
    """Its locks say who has a session. The records say only whether the extension runs there."""

    def __init__(self, locks: CopilotLiveness) -> None:
        super().__init__(locks.extension)
        self._locks = locks

    def message_route(self, session_id: str, home: Home, as_of: float) -> MessageRoute:
        if self._locks.presence(session_id, as_of).one_shot:
            raise Uninvited(_HEADLESS)
        return super().message_route(session_id, home, as_of)

    def wait_advice(self, session_id: str, caller: Caller) -> WaitAdvice:
        try:
            self.receiver_of(session_id, time.monotonic())
        except Closed:
            return WaitAdvice.IN_TOOL
        except Unwakeable:
            return WaitAdvice.IN_ASYNC_SHELL
        return WaitAdvice.FOR_WAKE

    def receiver_of(self, session_id: str, as_of: float) -> PresenceRecord:
        if self.liveness.provider.sidecar_details(session_id).parent_id:
            raise Unwakeable("a subagent of Copilot CLI takes prompts only from its parent")
        seen = self._locks.presence(session_id, as_of)
        if seen.one_shot:
            raise Closed(_HEADLESS)
        if not (seen.is_live or seen.hidden_because):
            raise Closed("no Copilot CLI has this session open")
        holder = self.liveness.holder_of(session_id, as_of)
        if not (holder and (holder.pid or holder.is_hidden)):
            reason = _NO_EXTENSION.format(settings=f"{self.liveness.provider.root}/settings.json")
            raise Unwakeable(reason, WaitAdvice.IN_ASYNC_SHELL, _LOADING_SECONDS)
        return super().receiver_of(session_id, as_of)
