"""Prompting a session through our plugin: in OpenCode 1's process, or in OpenCode 2's terminal."""

import time

from watchd.model import Caller
from watchd.providers.kit.presence_records.prompting import RecordDelivery
from watchd.providers.kit.presence_records.record import PresenceRecord
from watchd.providers.opencode.live.queries import head_of
from watchd.providers.opencode.live.rules import Rule, rules_in
from watchd.providers.parts.delivery import Closed, Unwakeable, WaitAdvice

#: `opencode run` of version 1 gives its session this rule, also on another process's server.
_HEADLESS_RULE = Rule("question", "*", "deny")


class OpenCodeDelivery(RecordDelivery):
    """OpenCode 2's server would run any session. Only one that a terminal shows is prompted."""

    def receiver_of(self, session_id: str, as_of: float) -> PresenceRecord:
        liveness = self.liveness
        if (head := head_of(liveness.provider, session_id)) is None:
            return super().receiver_of(session_id, as_of)
        if head.details.parent_id:
            raise Unwakeable("a subagent takes prompts only from its parent")
        if head.is_v2 and liveness.is_installed() and not liveness.holder_of(session_id, as_of):
            raise Closed("no terminal of OpenCode's shows it, as with a headless run")
        record = super().receiver_of(session_id, as_of)
        if _HEADLESS_RULE in rules_in(head.permission) and liveness.holds_for_others(record.pid):
            raise Closed("this is a headless run of OpenCode, which ends with its work")
        return record

    def wait_advice(self, session_id: str, caller: Caller) -> WaitAdvice:
        """A call may last, since progress renews version 1's limit, and version 2 has 12 hours."""
        try:
            self.receiver_of(session_id, time.monotonic())
        except Unwakeable:
            return WaitAdvice.IN_TOOL
        return WaitAdvice.FOR_WAKE
