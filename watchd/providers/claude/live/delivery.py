"""Choosing the Claude Code process that is to get a prompt."""

import time

from watchd.model import Caller
from watchd.providers.base import Provider
from watchd.providers.claude import layout
from watchd.providers.claude.live import inbox, terminals
from watchd.providers.claude.live.presence import is_one_shot
from watchd.providers.claude.live.registry import Registry, RegistryEntry
from watchd.providers.delivery import (
    IN_THE_FOREGROUND,
    WAIT_FOR_WAKE,
    WAIT_IN_TOOL,
    Asker,
    Closed,
    Delivery,
    Unwakeable,
    Waker,
)
from watchd.providers.reading import at_end
from watchd.providers.turns import Turns
from watchd.system import processes

_WAIT_IN_BACKGROUND = "run `ccwatch wait CURSOR` with Bash's run_in_background and end your turn"


class ClaudeDelivery(Delivery):
    """Posts to the inbox of the process that has the session."""

    def __init__(self, provider: Provider, registry: Registry) -> None:
        super().__init__(provider.title)
        self._provider, self._registry = provider, registry

    def terminal_of(self, session_id: str, caller: Caller, as_of: float) -> str | None:
        entry = terminals.of_caller(self._registry.listing(as_of), session_id, caller)
        return terminals.name_of(entry) if entry else None

    def session_in(self, terminal: str, session_id: str, as_of: float) -> str:
        if entry := terminals.find_named(self._registry.listing(as_of), terminal):
            return entry.session_id
        return self._turns_of(session_id).moved_to or session_id  # As after /background.

    def _turns_of(self, session_id: str) -> Turns:
        return at_end(self._provider.reader(session_id)).turns

    def waker(self, session_id: str, asker: Asker, as_of: float) -> Waker:
        if session_id.startswith(layout.SUBAGENT):
            raise Unwakeable("a subagent ends with its turn", IN_THE_FOREGROUND)
        holder = terminals.to_wake(self._registry.listing(as_of), session_id, asker.terminal)
        if holder is None:
            raise Closed("no running Claude Code is seen to have it", IN_THE_FOREGROUND)
        tail = b"".join(map(layout.tail_of, self._provider.files.get(session_id, ())))
        instead = _WAIT_IN_BACKGROUND if _has_terminal(holder) else IN_THE_FOREGROUND
        return inbox.waker_of(holder, self._provider.root, asker, tail, instead)

    def wait_advice(self, session_id: str, caller: Caller) -> str:
        """Only in a terminal may a background command run for as long as it takes."""
        # Every call asks, so the whole registry is read only if no ancestor has the session.
        held = map(self._registry.held_by, processes.lineage(caller.pid) if caller.pid else [])
        holder = next((each for each in held if each and each.session_id == session_id), None)
        holder = holder or terminals.of_caller(
            self._registry.listing(time.monotonic()), session_id, caller
        )
        is_unlisted_run = not holder and (
            session_id.startswith(layout.SUBAGENT) or self._turns_of(session_id).headless
        )
        if is_unlisted_run or (holder and is_one_shot(holder.pid)):
            return WAIT_IN_TOOL
        if holder is None or _has_terminal(holder):
            return _WAIT_IN_BACKGROUND
        return WAIT_FOR_WAKE


def _has_terminal(holder: RegistryEntry) -> bool:
    return holder.entrypoint in (None, "cli") and not is_one_shot(holder.pid)
