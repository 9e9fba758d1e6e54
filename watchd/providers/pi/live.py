"""A running pi, as our extension reports it: who holds a session, its rights, and the way in."""

import math
import os
from collections.abc import Sequence

from watchd.model import Caller
from watchd.providers.kit.presence_records.liveness import RecordLiveness
from watchd.providers.kit.presence_records.prompting import RecordDelivery
from watchd.providers.kit.presence_records.record import PresenceRecord
from watchd.providers.kit.programs import command_of
from watchd.providers.kit.shapes import fits
from watchd.providers.parts.permissions import Permissions, Reach, Rights
from watchd.providers.pi.guards import guards_in
from watchd.providers.presence import Claim

_SHELLS = frozenset({"bash", "powershell"})
_READING_TOOLS = frozenset({"read", "grep", "find", "ls"})
_OWN_TOOLS = "mcp__ccwatch__"
_GATE = "an extension's permission prompt"
_EXTRA = {"tools": [str], "has_gate": bool}


class PiLiveness(RecordLiveness):
    """A shell's variable names its session even without the extension."""

    def is_installed(self) -> bool:
        return os.path.isfile(os.path.join(self.provider.root, "extensions", "ccwatch.js"))

    def identify(self, caller: Caller, ancestors: Sequence[int], as_of: float) -> Claim | None:
        # pi sets it only for a shell. An MCP server that has it got it from an outer pi.
        named = caller.env.get("PI_SESSION_ID") if caller.meta is None else None
        if not named:
            return super().identify(caller, ancestors, as_of)
        holder = self.holder_of(named, as_of)
        if holder and holder.pid in ancestors:
            own = Claim(ancestors.index(holder.pid or 0), named, holder.record.held_since)
        else:
            above = (i for i, pid in enumerate(ancestors) if command_of(pid).program == "pi")
            own = Claim(next(above, math.inf), named, holder.record.held_since if holder else 0.0)
        # A command that the user types after `!` inherits the variable of an outer pi.
        nearest = super().identify(caller, ancestors, as_of)
        return nearest if nearest and nearest.distance < own.distance else own


class PiDelivery(RecordDelivery):
    """A wake follows its terminal through `/new`, `/resume` and `/fork`."""

    def terminal_of(self, session_id: str, caller: Caller, as_of: float) -> str | None:
        holder = self.liveness.holder_of(session_id, as_of)
        return _terminal_name(holder.record) if holder and holder.pid else None

    def session_in(self, terminal: str, session_id: str, as_of: float) -> str:
        live = (x.record for x in self.liveness.all_holders(as_of) if x.pid)
        held = [x.session for x in live if _terminal_name(x) == terminal and not x.headless]
        return held[0] if len(held) == 1 else session_id


class PiPermissions(Permissions):
    """pi never asks, so its rights are those of its tools."""

    def __init__(self, liveness: RecordLiveness) -> None:
        self._liveness = liveness

    def rights(self, session_id: str, as_of: float) -> Rights | None:
        return self._rights(session_id, as_of, sends=False)

    def sender_rights(self, session_id: str, as_of: float) -> Rights | None:
        return self._rights(session_id, as_of, sends=True)

    def _rights(self, session_id: str, as_of: float, *, sends: bool) -> Rights | None:
        holder = self._liveness.holder_of(session_id, as_of)
        if not (holder and holder.pid and fits(holder.record.extra, _EXTRA)):
            return None
        record = holder.record
        if record.extra.get("tools") is None:
            return None
        tools = set(record.extra["tools"])
        # A guard that is newer than the session is in force only after a `/reload`.
        loaded_at = math.inf if sends else record.held_since
        guards = set(guards_in(self._liveness.provider.root, record.cwd, loaded_at))
        if record.extra.get("has_gate"):
            guards.add(_GATE)
        if tools & _SHELLS and guards:
            mode, never_asks = "an extension guards it", _GATE not in guards
            return Rights(Reach.EVERYTHING, mode, denied=frozenset(guards), bypasses=never_asks)
        if tools & _SHELLS:
            return Rights(Reach.EVERYTHING, "pi never asks", bypasses=True)
        only_reads = all(x in _READING_TOOLS or x.startswith(_OWN_TOOLS) for x in tools)
        # Between turns, tools can be switched on with no event to report it.
        is_current = record.state == "busy"
        return Rights(Reach.NOTHING, "its tools only read") if only_reads and is_current else None


def _terminal_name(record: PresenceRecord) -> str:
    return f"pi:{record.pid}:{record.start_ticks}"
