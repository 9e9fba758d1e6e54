"""Which process has a Claude Code session, and what it says that it is doing."""

import re
import time
from collections.abc import Iterator
from heapq import nlargest
from itertools import pairwise, takewhile

from msgspec.structs import replace

from watchd.model import JobKind
from watchd.providers.claude.live.lead import as_lead
from watchd.providers.claude.live.registry import Life, Registry, RegistryEntry, RegistryListing
from watchd.providers.claude.live.teams import Teams
from watchd.providers.kit.file_provider import newest_write
from watchd.providers.presence import Activity, Holding, JobEnd, Presence
from watchd.providers.turns import Turns
from watchd.system import processes
from watchd.tail.catalog import Catalog

_ACTIVITIES = {
    "busy": Activity.BUSY,
    "idle": Activity.IDLE,
    "shell": Activity.BACKGROUND,
    "waiting": Activity.BLOCKED,
}
#: Of two processes on one session, the one with the more urgent status speaks for it.
_URGENCY = {"idle": 0, "shell": 1, "waiting": 3}
_REASONS = {"permission prompt": "permission", "input needed": "question"}
_LEAD_ASKS = "Claude Code shows a teammate's prompts as those of its lead"
_PRINT_FLAG = re.compile(r"--print|-[a-z]?p[a-z]?")
_TAKEOVER_SECONDS = 5.0
_MOVE_SECONDS = 5.0
_NEWEST_TRANSCRIPTS = 100

Entries = list[RegistryEntry]


class SessionHolders:
    """Works out a session's ``Presence`` from the registry and the teams' files."""

    def __init__(self, registry: Registry, teams: Teams, catalog: Catalog) -> None:
        self._registry, self._teams, self._catalog = registry, teams, catalog
        self._last_holders: dict[str, RegistryEntry] = {}

    def presence(self, session_id: str, as_of: float, turns: Turns | None) -> Presence:
        listing = self._registry.listing(as_of)
        own = [entry for entry in listing.entries if entry.session_id == session_id]
        alive = [entry for entry in own if entry.is_alive]
        if holding := [entry for entry in alive if not entry.parked_job_id]:
            return self._of_holders(holding, own, turns)
        if alive or (turns and turns.moved_to):
            return self._of_moved(session_id, alive, listing, turns)
        is_announced = own or (turns and turns.announced)
        teammate = None if is_announced else self._of_teammate(session_id, listing)
        return teammate or self._absence(session_id, own, listing)

    def holdings(self, as_of: float) -> Iterator[Holding]:
        listing = self._registry.listing(as_of)
        for entry in listing.entries:
            if entry.is_alive and not entry.spare:
                yield Holding(entry.pid, _parked_as(entry, listing) or entry.session_id)
        yield from self.teammates(as_of)

    def teammates(self, as_of: float) -> Iterator[Holding]:
        """The teammates that run in panes, as processes of their own."""
        members = (member for team in self._teams.all() for member in team.teammates)
        for agent_id in (member.agent_id for member in members if member.in_pane):
            pid = self._teams.process_of(agent_id)
            if pid and (session_id := self.session_of_teammate(agent_id, as_of)):
                yield Holding(pid, session_id)

    def session_of_teammate(self, agent_id: str, as_of: float) -> str | None:
        """The newest session that bears the teammate's name."""
        self._catalog.refresh(as_of)
        listed = self._catalog.files.items()
        files = nlargest(_NEWEST_TRANSCRIPTS, listed, key=lambda x: newest_write(x[1]))
        named = (found for found, paths in files if self._teams.agent_id_in(paths[0]) == agent_id)
        return next(named, None)

    def _of_holders(self, alive: Entries, own: Entries, turns: Turns | None) -> Presence:
        entry = max(alive, key=_urgency)
        if len(alive) == 1:
            self._last_holders[entry.session_id] = entry
        activity = _ACTIVITIES.get(str(entry.status), Activity.HELD)
        reason = _REASONS.get(str(entry.waiting_for), "dialog")
        seen = Presence(
            activity,
            since=entry.status_updated_at / 1000 or None,
            pid=entry.pid,
            name=entry.given_name,
            title=entry.title,
            one_shot=entry.entrypoint != "cli" and is_one_shot(entry.pid),
            knows_jobs_from=_first_own_job_at(alive),
            ended_jobs=_orphaned_jobs(turns, alive, own) if turns else {},
            reason=reason if activity is Activity.BLOCKED else None,
            cues=frozenset(cue for entry in alive for cue in (entry.path, entry.pid)),
        )
        if not turns or turns.headless or len(alive) > 1:
            return seen
        has_command = any(job.kind is JobKind.COMMAND for job in turns.jobs.values())
        if activity is Activity.BACKGROUND and turns.possible_job and not has_command:
            seen = replace(seen, other_jobs=(turns.possible_job,))
        has_tasks = any(job.kind is JobKind.TEAMMATE for job in turns.jobs.values())
        is_between_turns = turns.running is None or turns.running.stopped
        if has_tasks or (activity is Activity.BUSY and is_between_turns):
            return as_lead(seen, turns, self._teams.led_by(entry), self._teams)
        return seen

    def _of_moved(
        self, session_id: str, parked: Entries, listing: RegistryListing, turns: Turns | None
    ) -> Presence:
        """A terminal that hands its session to the background keeps its entry as it was."""
        cues = frozenset({self._registry.folder, *(entry.path for entry in parked)})
        if turns and turns.moved_to:
            return Presence(Activity.GONE, successor_id=turns.moved_to, cues=cues)
        written_at = newest_write(self._catalog.files.get(session_id, ()))
        if turns and (turns.running or time.time() - written_at < _MOVE_SECONDS):
            pid = parked[0].pid  # The transcript is about to say where it goes on.
            return Presence(Activity.BUSY, pid=pid, cues=cues | {pid}, recheck_after=1.0)
        return Presence(Activity.GONE, successor_id=_parked_as(parked[0], listing), cues=cues)

    def _of_teammate(self, session_id: str, listing: RegistryListing) -> Presence | None:
        paths = self._catalog.files.get(session_id)
        if not (paths and (agent_id := self._teams.agent_id_in(paths[0]))):
            return None
        if pid := self._teams.process_of(agent_id):
            cues = frozenset({pid})
            return Presence(Activity.HELD, pid=pid, prompts_hidden_because=_LEAD_ASKS, cues=cues)
        teams = [x for x in self._teams.all() if agent_id in (m.agent_id for m in x.teammates)]
        leads = {x.life for x in listing.entries for team in teams if team.is_led_by(x)}
        is_visible = self._teams.was_seen(agent_id) or Life.ALIVE in leads
        may_be_hidden = Life.HIDDEN in leads or processes.may_be_hidden(newest_write(paths))
        if may_be_hidden and not is_visible:
            return Presence(hidden_because=processes.HIDDEN, recheck_after=1.0)
        return Presence(Activity.GONE, cues=frozenset({self._registry.folder}))

    def _absence(self, session_id: str, own: Entries, listing: RegistryListing) -> Presence:
        cues = frozenset({self._registry.folder, *listing.unreadable, *(x.path for x in own)})
        newest = max(own, key=lambda entry: entry.started_at, default=None)
        if newest and newest.life is Life.HIDDEN and not self._is_superseded(newest):
            working = newest.status != "idle"
            return Presence(claims_work=working, hidden_because=processes.HIDDEN, cues=cues)
        if listing.unreadable:
            because = f"{listing.unreadable[0]} cannot be read"
            return Presence(hidden_because=because, cues=cues, recheck_after=1.0)
        if newest or session_id in self._last_holders:
            activity = Activity.GONE
        else:
            activity = Activity.UNKNOWN if listing.absent else Activity.UNLISTED
        return Presence(activity, successor_id=self._successor(session_id, listing), cues=cues)

    def _is_superseded(self, entry: RegistryEntry) -> bool:
        """Whether another process was seen to take the session after this one's last word."""
        known = self._last_holders.get(entry.session_id)
        last_word = max(entry.started_at, entry.status_updated_at)
        return known is not None and known.path != entry.path and last_word <= known.started_at

    def _successor(self, session_id: str, listing: RegistryListing) -> str | None:
        """The session that the process which was seen to hold this one has now."""
        if (known := self._last_holders.get(session_id)) is None:
            return None
        same = (x for x in listing.entries if x.pid == known.pid and x.is_alive)
        return next((x.session_id for x in same if x.proc_start == known.proc_start), None)


def _urgency(entry: RegistryEntry) -> tuple[int, float]:
    in_dialog = entry.status == "waiting" and str(entry.waiting_for) not in _REASONS
    return 1 if in_dialog else _URGENCY.get(str(entry.status), 2), entry.status_updated_at


def _parked_as(entry: RegistryEntry, listing: RegistryListing) -> str | None:
    jobs = (x for x in listing.entries if entry.parked_job_id and x.is_alive)
    return next((job.session_id for job in jobs if job.job_id == entry.parked_job_id), None)


def is_one_shot(pid: int) -> bool:
    """A process that takes its prompts as a stream stays for the next one."""
    words = list(takewhile(lambda word: word != "--", processes.command_line(pid)))
    streams = ("--input-format", "stream-json") in pairwise(words)
    stays = streams or any(x.startswith(("--input-format=stream-json", "--sdk-url")) for x in words)
    return not stays and any(map(_PRINT_FLAG.fullmatch, words))


def _first_own_job_at(alive: Entries) -> float:
    """No job of theirs began earlier. A background session takes over those of its terminal."""
    return min(0 if x.job_id else x.started_at for x in alive) / 1000


def _orphaned_jobs(turns: Turns, alive: Entries, own: Entries) -> dict[str, JobEnd]:
    """The jobs of a process that was killed before the present ones took the session."""
    if not turns.jobs or any(entry.life is Life.HIDDEN for entry in own):
        return {}
    taken_at = min(entry.started_at for entry in alive) / 1000
    # Times alone prove nothing of a file that was copied here and not written since.
    written_since = (turns.latest_at or 0.0) > taken_at
    own_from = _first_own_job_at(alive) if written_since else 0.0
    killed = [x.started_at / 1000 for x in own if x.life is Life.DEAD]
    began = {job_id: job.at for job_id, job in turns.jobs.items() if job.at}
    return {
        job_id: JobEnd(taken_at, is_lost=True)
        for job_id, at in began.items()
        if at < own_from - _TAKEOVER_SECONDS or any(start <= at < taken_at for start in killed)
    }
