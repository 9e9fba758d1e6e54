"""What a team's lead is doing. Its registry entry is `busy` for its teammates' sake as well."""

import time

from msgspec.structs import replace

from watchd.model import Job, JobKind
from watchd.providers.claude.live.teams import Team, Teams
from watchd.providers.claude.teammates import JOB_PREFIX
from watchd.providers.presence import Activity, JobEnd, Presence
from watchd.providers.turns import Turns
from watchd.system import processes
from watchd.system.sandbox import in_sandbox

#: Teammates and their lead each look for messages about once a second.
_DELIVERY_SECONDS = 3.0
_PANE_START_SECONDS = 15.0
_HOOK_POLL_SECONDS = 0.2
_CHECK_SECONDS = 60.0


def as_lead(seen: Presence, turns: Turns, team: Team | None, teams: Teams) -> Presence:
    """``seen`` is what the registry entry says."""
    tasks = {key: job for key, job in turns.jobs.items() if job.kind is JobKind.TEAMMATE}
    cues, ended, waits = set(seen.cues), dict(seen.ended_jobs), []
    for job_id, job in tasks.items():
        end, pid = _task_end(job_id.removeprefix(JOB_PREFIX), job, seen, team, teams)
        if pid:
            cues.add(pid)
        if end and end.at <= time.time():
            ended.setdefault(job_id, end)
        elif end:
            waits.append(end.at - time.time())
    activity = seen.activity
    if team and team.teammates:
        cues.add(team.path)
        if activity is Activity.BUSY:
            jobs = [job for key, job in turns.jobs.items() if key not in ended]
            activity = _own_activity(turns, jobs, team, teams)
        if activity is not seen.activity and _is_checked(seen.pid, turns):
            activity = seen.activity
            waits.append(_HOOK_POLL_SECONDS)
    seen = replace(seen, activity=activity, ended_jobs=ended, cues=frozenset(cues))
    return replace(seen, recheck_after=min(waits, default=None))


def _task_end(
    name: str, job: Job, seen: Presence, team: Team | None, teams: Teams
) -> tuple[JobEnd | None, int | None]:
    """When a task counts as over although its lead is not told, and the process that has it."""
    given_at = job.at or 0.0
    member = next((each for each in team.teammates if each.name == name), None) if team else None
    if team and member is None:
        return JobEnd(max(given_at, team.changed_at) + _DELIVERY_SECONDS), None
    if team and member and member.in_pane:
        pid = teams.process_of(member.agent_id)
        if pid is None:
            has_begun = teams.was_seen(member.agent_id) or member.is_active is not None
            patience = _DELIVERY_SECONDS if has_begun else _PANE_START_SECONDS
            return JobEnd(given_at + patience, is_lost=member.is_active is not False), None
        idle_end = JobEnd(max(given_at, team.changed_at) + _DELIVERY_SECONDS)
        return (idle_end if member.is_active is False else None), pid
    if seen.activity in (Activity.IDLE, Activity.BACKGROUND):
        return JobEnd(max(given_at, seen.since or 0.0) + _DELIVERY_SECONDS), None
    return None, None


def _own_activity(turns: Turns, jobs: list[Job], team: Team, teams: Teams) -> Activity:
    """With a teammate in a pane, even an idle or dead one, the entry never stops being busy."""
    has_agents = any(job.kind in (JobKind.SUBAGENT, JobKind.WORKFLOW) for job in jobs)
    if turns.queued or has_agents or (turns.running and not turns.running.stopped):
        return Activity.BUSY
    panes = [each for each in team.teammates if each.in_pane]
    if any(job.kind is JobKind.TEAMMATE for job in jobs):
        return Activity.BACKGROUND
    active = [each.agent_id for each in panes if each.is_active]
    if not panes or any(teams.process_of(each) or in_sandbox() for each in active):
        return Activity.BUSY  # Teammates also give each other work.
    return Activity.BACKGROUND if jobs else Activity.IDLE


def _is_checked(pid: int | None, turns: Turns) -> bool:
    """Whether a Stop hook may yet send the lead back to work."""
    if not (turns.running and pid):
        return False
    replied_at = turns.running.last_entry_at or 0.0
    if turns.running.awaits_check and time.time() < replied_at + _CHECK_SECONDS:
        return True
    for child in processes.children_of(pid):
        words = processes.command_line(child)
        is_new = not processes.is_alive(child, replied_at - 0.1)
        # The commands of teammates load a snapshot of the user's shell first.
        if words and is_new and "shell-snapshots" not in " ".join(words):
            return True
    return False
