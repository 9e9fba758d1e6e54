"""What a session of OpenCode's may do without asking. It has no setting about a peer's messages."""

from contextlib import suppress
from urllib.parse import urlencode

from msgspec.structs import replace

from watchd.providers.kit.decoding import dig
from watchd.providers.kit.shapes import Damaged
from watchd.providers.opencode.live.liveness import OpenCodeLiveness, is_version_1
from watchd.providers.opencode.live.queries import head_of
from watchd.providers.opencode.live.rules import Rule, rights_of, rules_in
from watchd.providers.opencode.live.server import SharedServer, Unreachable
from watchd.providers.opencode.live.terminal_settings import accepts_all
from watchd.providers.opencode.tables import SessionRow
from watchd.providers.parts.permissions import Permissions, Rights
from watchd.system import processes

_AUTO_FLAGS = frozenset({"--auto", "--yolo", "--dangerously-skip-permissions"})
_PALETTE = "and auto-approve may have been switched in its command palette"
_OWN_SERVER_FLAGS = frozenset({"--standalone", "--server"})


class OpenCodePermissions(Permissions):
    """OpenCode itself merges its settings into each agent's rules, so those are asked for."""

    def __init__(self, liveness: OpenCodeLiveness) -> None:
        self._liveness = liveness

    def rights(self, session_id: str, as_of: float) -> Rights | None:
        return self._rights(session_id, as_of, at_most=True)

    def sender_rights(self, session_id: str, as_of: float) -> Rights | None:
        return self._rights(session_id, as_of, at_most=False)

    def _rights(self, session_id: str, as_of: float, *, at_most: bool) -> Rights | None:
        head = head_of(self._liveness.provider, session_id)
        if head is None or head.details.cwd is None:
            return None
        holder = self._liveness.holder_of(session_id, as_of)
        if holder and holder.is_hidden:
            return None
        pid = holder.pid if holder else None
        flags = {x.partition("=")[0] for x in processes.command_line(pid)} if pid else set()
        is_auto = not flags.isdisjoint(_AUTO_FLAGS)
        if holder and is_version_1(holder):
            mode, extra = holder.record.mode, holder.record.extra
            if not (mode and (rules := rules_in(extra.get("rules")))):
                return None
            rules += rules_in(head.permission)
            servers = extra.get("servers", [])
            if holder.record.headless:
                return rights_of(rules, mode, head.details.cwd, servers, is_auto=is_auto)
            # The command palette turns auto-approve on and off, in the terminal's memory alone.
            found = rights_of(rules, mode, head.details.cwd, servers, is_auto=at_most)
            return replace(found, mode=f"agent {mode}, {_PALETTE}") if found else None
        seen = self._liveness.presence(session_id, as_of)
        server = self._liveness.shared_server(session_id, as_of)
        if not (head.is_v2 and server) or flags & _OWN_SERVER_FLAGS or seen.prompts_hidden_because:
            return None
        with suppress(Unreachable, Damaged):
            is_auto = is_auto or bool(pid and accepts_all(processes.environment_of(pid)))
            return _on_server(server, head, is_auto=is_auto)
        return None


def _on_server(server: SharedServer, head: SessionRow, *, is_auto: bool) -> Rights | None:
    directory = head.details.cwd or ""
    here = urlencode({"location[directory]": directory})
    # The default agent is listed first.
    agents = (x for x in server.get_list(f"agent?{here}") if head.agent in (None, dig(x, "id")))
    if (agent := next(agents, None)) is None:
        return None
    saved = server.get_list(f"permission/saved?{urlencode({'projectID': head.project_id})}")
    rules = [
        *rules_in(dig(agent, "permissions")),
        *rules_in(head.permission),
        *(Rule(str(dig(x, "action")), str(dig(x, "resource")), "allow") for x in saved),
    ]
    servers = [str(dig(each, "name")) for each in server.get_list(f"mcp?{here}")]
    return rights_of(rules, str(dig(agent, "id")), directory, servers, is_auto=is_auto)
