"""Claude Code's teams: their files, and the processes of teammates in panes.

Such a teammate has a transcript of its own and no registry entry. Only its arguments name it.
"""

import os
from contextlib import suppress
from itertools import pairwise
from typing import Any

import msgspec

from watchd.providers.claude import layout, records
from watchd.providers.claude.live.registry import RegistryEntry
from watchd.providers.kit.decoding import dig
from watchd.system import processes
from watchd.tail.marks import Gap
from watchd.tail.records import object_in

_HEAD_RECORDS = 20


class Member(msgspec.Struct, rename="camel", frozen=True):
    """A lead or a teammate, as its team's ``config.json`` lists it."""

    agent_id: str = ""
    name: str = ""
    backend_type: Any = None
    is_active: Any = None

    @property
    def in_pane(self) -> bool:
        return self.backend_type not in (None, "in-process")


class Team(msgspec.Struct, rename="camel", frozen=True):
    """The contents of one team's ``config.json``, with its path and its time."""

    path: str
    changed_at: float
    members: tuple[Member, ...] = ()
    lead_agent_id: Any = None
    lead_session_id: Any = None
    lead_process: Any = None

    @property
    def teammates(self) -> list[Member]:
        return [each for each in self.members if each.agent_id != self.lead_agent_id]

    def is_led_by(self, entry: RegistryEntry) -> bool:
        """A team stays with its process through `/clear`."""
        lead = dig(self.lead_process, "pid"), str(dig(self.lead_process, "procStart"))
        is_same_process = lead == (entry.pid, str(entry.proc_start))
        return is_same_process or self.lead_session_id == entry.session_id


class Teams:
    """Reads the folder of teams, and finds their teammates' processes and transcripts."""

    def __init__(self, folder: str) -> None:
        self._folder = folder
        self._agent_ids: dict[str, str | None] = {}
        self._pids: dict[str, int] = {}

    def all(self) -> list[Team]:
        with suppress(OSError):
            paths = (os.path.join(self._folder, x, "config.json") for x in os.listdir(self._folder))
            return list(filter(None, map(_read_team, paths)))
        return []

    def led_by(self, entry: RegistryEntry) -> Team | None:
        led = (team for team in self.all() if team.is_led_by(entry))
        return max(led, key=lambda team: team.changed_at, default=None)

    def agent_id_in(self, path: str) -> str | None:
        """``name@team``, if that transcript is a teammate's."""
        if path not in self._agent_ids:
            with suppress(OSError, Gap):
                for record in layout.head_of(path, _HEAD_RECORDS):
                    if record.type in records.CONVERSATION:
                        named = record.agent_name and record.team_name
                        self._agent_ids[path] = f"{record.agent_name}@{named}" if named else None
                        break
        return self._agent_ids.get(path)

    def process_of(self, agent_id: str) -> int | None:
        known = self._pids.get(agent_id)
        if known and _runs_as(known, agent_id):
            return known
        # A shell that starts it has the same words, and starts earlier.
        pids = [pid for pid in processes.visible_pids() if _runs_as(pid, agent_id)]
        if pids:
            self._pids[agent_id] = pids[-1]
        return pids[-1] if pids else None

    def was_seen(self, agent_id: str) -> bool:
        return agent_id in self._pids


def _read_team(path: str) -> Team | None:
    with suppress(OSError, ValueError), open(path, "rb", buffering=0) as file:
        if (config := object_in(file.read())) is not None:
            config |= {"path": path, "changedAt": os.fstat(file.fileno()).st_mtime}
            return msgspec.convert(config, Team)
    return None


def _runs_as(pid: int, agent_id: str) -> bool:
    return ("--agent-id", agent_id) in pairwise(processes.command_line(pid))
