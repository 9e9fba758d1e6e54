"""What Codex's other files say of the work that a rollout leaves open."""

import os
import time
from contextlib import suppress
from typing import NamedTuple

from msgspec.structs import replace

from watchd.model import Job, JobKind, Outcome
from watchd.providers.base import Provider
from watchd.providers.codex.jobs import GOAL
from watchd.providers.kit.readers import foreign_db
from watchd.providers.presence import Activity, JobEnd, Presence
from watchd.providers.reading import SizeAndTime
from watchd.providers.turns import Turns
from watchd.tail.marks import Gap

_NEXT_TASK_SECONDS = 0.25  # A subagent starts a task that was waiting just after its last one.
_START_SECONDS = 2.0  # One that was given a task has started it by then.
_QUEUE_PATIENCE_SECONDS = 30.0  # Off its server, Codex looks at the queue every 10 s.
_GOAL_PATIENCE_SECONDS = 15.0  # An active goal starts its next turn within milliseconds.
_RECHECK_SECONDS = 1.0
_KEPT_SUBAGENTS = 1024
_KEPT_SECONDS = 90.0  # A waiter looks at least every minute.


class _Rollout(NamedTuple):
    extent: SizeAndTime
    #: When its last turn ended; None while one runs, or before the first.
    ended_at: float | None
    turns: Turns


class OpenWork:
    """Adds to a ``Presence`` what subagents' rollouts, the queue and the goals say."""

    def __init__(self, provider: Provider) -> None:
        self._provider = provider
        #: Those used since ``_aged_at``, and those used in the period before.
        self._rollouts: dict[str, _Rollout] = {}
        self._older: dict[str, _Rollout] = {}
        self._aged_at = time.monotonic()

    def with_ended_jobs(self, thread_id: str, seen: Presence, turns: Turns) -> Presence:
        """A parent's rollout lacks a subagent's end in older versions, or if two tasks joined."""
        ended, cues, pauses = {}, set(seen.cues), [seen.recheck_after]
        for job_id, job in turns.jobs.items():
            if job_id == GOAL:
                over_in, ended_at = self._goal_over_in(thread_id, turns), turns.latest_at
            elif job.kind is JobKind.SUBAGENT:
                if lost_at := self._subagent_lost_at(job_id, job, seen):
                    ended[job_id] = JobEnd(lost_at, is_lost=True)
                    continue
                over_in = self._subagent_over_in(job_id, job)
                ended_at = self._rollout(job_id).ended_at
                files = self._provider.files.get(job_id, ())
                cues.update(files)
                pauses.append(None if files else _RECHECK_SECONDS)
            else:
                continue
            if over_in is not None and over_in <= 0:
                ended[job_id] = JobEnd(ended_at or 0.0)
            else:
                pauses.append(over_in)
        pause = min(filter(None, pauses), default=None)
        return replace(seen, ended_jobs=ended, cues=frozenset(cues), recheck_after=pause)

    def with_queue(self, thread_id: str, held: Presence, turns: Turns) -> Presence:
        """Between turns, a thread is busy if it is about to take a prompt from ``codex queue``."""
        last = turns.last
        if turns.running or held.one_shot or (last and last.outcome is Outcome.INTERRUPTED):
            return held  # An interruption pauses the queue.
        query = "SELECT max(created_at_ms) FROM queued_items WHERE thread_id = ?"
        queued_at = look_up(self._provider.root, "queue_1.sqlite", query, thread_id)
        if not isinstance(queued_at, int):
            return held
        since = max(queued_at / 1000, turns.latest_at or 0)
        if time.time() - since > _QUEUE_PATIENCE_SECONDS:
            return held
        return replace(held, activity=Activity.BUSY, since=since).with_recheck(_RECHECK_SECONDS)

    def with_subagents(self, held: Presence, turns: Turns) -> tuple[Presence, dict[str, Turns]]:
        """Adds what no record of the parent shows. Also gives the subagents that are at work."""
        jobs, held_since = turns.jobs.keys() - held.ended_jobs.keys(), held.held_since or 0
        at_work, left_running, activity, cues = {}, [], held.activity, set(held.cues)
        for thread_id, own in self._descendants(turns).items():
            files = self._provider.files.get(thread_id, ())
            # A turn that an earlier process left open will never end.
            if thread_id in jobs or (own.running and (own.latest_at or 0) > held_since):
                at_work[thread_id] = own
                if files and thread_id not in turns.jobs:
                    cues.update(files)
                    activity = activity if turns.running else Activity.BUSY
            for job in own.jobs.values():
                if job.kind is JobKind.COMMAND and (job.at or 0) > held_since:
                    left_running.append(job)
                    cues.update(files)
        held = replace(held, activity=activity, cues=frozenset(cues))
        return replace(held, other_jobs=tuple(left_running)), at_work

    def _descendants(self, turns: Turns) -> dict[str, Turns]:
        """Its subagents and theirs in turn, which can outlast the one that started them."""
        found, unvisited = {}, _subagents_of(turns)
        for thread_id in unvisited:
            if thread_id not in found:
                found[thread_id] = self._rollout(thread_id).turns
                unvisited += _subagents_of(found[thread_id])
        return found

    def _goal_over_in(self, thread_id: str, turns: Turns) -> float | None:
        if turns.running:
            return None
        query = "SELECT status FROM thread_goals WHERE thread_id = ?"
        status = look_up(self._provider.root, "goals_1.sqlite", query, thread_id)
        if status not in (None, b"active"):
            return 0.0
        written_at = self._provider.written_at(thread_id)
        return min(written_at + _GOAL_PATIENCE_SECONDS - time.time(), _RECHECK_SECONDS)

    def _subagent_lost_at(self, thread_id: str, job: Job, parent: Presence) -> float | None:
        """A subagent runs in its parent's process, and a kill leaves its turn open for good."""
        turns = self._rollout(thread_id).turns
        if not (turns.running and turns.latest_at):
            return None
        is_unheld = parent.activity is Activity.GONE or (
            parent.activity is Activity.UNLISTED and turns.announced
        )
        return max(turns.latest_at, job.at or 0.0) if is_unheld else None

    def _subagent_over_in(self, thread_id: str, job: Job) -> float | None:
        """In seconds, if nothing more is written; None while it works, or cannot be read."""
        extent, ended_at, _ = self._rollout(thread_id)
        if ended_at is None:
            return None
        now, given_at = time.time(), job.at or 0.0
        unstarted_for = min(given_at - now, 0) + _START_SECONDS if ended_at < given_at else 0.0
        return max(unstarted_for, min(extent.written_at - now, 0) + _NEXT_TASK_SECONDS)

    def _rollout(self, thread_id: str) -> _Rollout:
        now = time.monotonic()
        if now - self._aged_at >= _KEPT_SECONDS or len(self._rollouts) > _KEPT_SUBAGENTS:
            self._older, self._rollouts, self._aged_at = self._rollouts, {}, now
        known = self._rollouts.get(thread_id) or self._older.get(thread_id)
        extent = self._provider.extent(thread_id)
        if known is None or known.extent != extent:
            reader, ended_at = self._provider.reader(thread_id), None
            with suppress(Gap, OSError):
                reader.seek_end(with_jobs=True)
                if reader.turns.last and not reader.turns.current:
                    ended_at = reader.turns.last.at
            known = _Rollout(extent, ended_at, reader.turns)
        self._rollouts[thread_id] = known
        return known


def look_up(root: str, name: str, query: str, *values: object) -> object:
    """One value from one of Codex's databases; None if it has none, or cannot be read."""
    with suppress(OSError):
        path = os.path.join(root, name)
        row = foreign_db.read(path, lambda database: database.execute(query, values).fetchone())
        return row[0] if row else None
    return None


def _subagents_of(turns: Turns) -> list[str]:
    """The subagents of its latest turns."""
    jobs = [key for key, job in turns.jobs.items() if job.kind is JobKind.SUBAGENT]
    current = turns.running.subagents if turns.running else []
    return [*jobs, *current, *(each for end in turns.recent for each in end.effects.subagents)]
