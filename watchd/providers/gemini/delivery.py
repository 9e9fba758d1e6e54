"""Nothing can prompt an idle Gemini, so this only says what works instead."""

from watchd.model import Caller
from watchd.providers.gemini import settings
from watchd.providers.kit.decoding import dig
from watchd.providers.parts.delivery import (
    Asker,
    Delivery,
    MessageRoute,
    Undeliverable,
    Unwakeable,
    WaitAdvice,
    Waker,
)
from watchd.settings.paths import Home

_NO_WAY_IN = "nothing outside Gemini CLI can prompt one of its sessions"
_LONGEST_WAIT_MS = 7200 * 1000
_IN_SHORT_CALLS = "call wait_for_session with the cursor and max_wait_seconds up to 540"


class GeminiDelivery(Delivery):
    """Its shell ends a command that is silent for 5 minutes, so it should wait in a tool call."""

    def __init__(self, agent_title: str, root: str) -> None:
        super().__init__(agent_title)
        self._root = root

    def waker(self, session_id: str, asker: Asker, as_of: float) -> Waker:
        raise Unwakeable(_NO_WAY_IN, WaitAdvice.IN_CALL if self._waits_long else _IN_SHORT_CALLS)

    def message_route(self, session_id: str, home: Home, as_of: float) -> MessageRoute:
        raise Undeliverable(
            f"{_NO_WAY_IN}. Have it wait on a channel and send a signal there, or once it is "
            f"closed, run `gemini --resume {session_id} -p TEXT`"
        )

    def wait_advice(self, session_id: str, caller: Caller) -> WaitAdvice:
        return WaitAdvice.IN_TOOL if self._waits_long else WaitAdvice.IN_SHORT_TOOL

    @property
    def _waits_long(self) -> bool:
        """By default it ends a call after 10 minutes, whatever progress that reports."""
        chosen = settings.read(settings.folder_of(self._root))
        limit = dig(chosen, "mcpServers", "ccwatch", "timeout")
        return isinstance(limit, int | float) and limit > _LONGEST_WAIT_MS
