"""Finding the session of a process that is seen to hold none. It blocks."""

import os
import time
from collections.abc import Container, Mapping

from msgspec.structs import replace

from watchd.discovery.registry import SessionRef
from watchd.errors import Ambiguous
from watchd.model import Prompt
from watchd.providers.kit.programs import PROGRAMS, word_of
from watchd.providers.presence import Activity, Presence
from watchd.system import kernel
from watchd.util.projects import project_of
from watchd.watch.cursor import ExpectedTarget
from watchd.watch.locate import authors
from watchd.watch.locate.authors import CLOCK_SLACK_SECONDS, START_UP_SECONDS, SessionFacts
from watchd.watch.locate.recent import RecentSession, RecentSessions, first_entry, time_in
from watchd.watch.locate.runs import Run, Runs
from watchd.watch.scope import ProviderScope

_LISTING_SECONDS = 0.25  # How old a list of processes may be while nothing is to be decided.
_LEAVING_SECONDS = 5.0  # How long a headless run may take to end after its last write.
_WORKTREE_OPTIONS = ("--worktree", "-w")

#: For each session whose process is known, whether that is the one in question.
SeenHolders = dict[str, bool]


class AuthorSearch:
    """Matches the sessions in a worker's directory to the runs there."""

    def __init__(
        self,
        target: ExpectedTarget,
        scope: ProviderScope,
        runs: Runs,
        recent: RecentSessions,
        seen_holders: SeenHolders,
    ) -> None:
        #: The ids of the sessions that may prove to be its own.
        self.doubtful: list[str] = []
        self._target, self._scope, self._runs = target, scope, runs
        self._recent, self._seen_holders = recent, seen_holders
        self._directory = kernel.real_path(os.fsdecode(target.value))
        #: Since when a neighbour would have been seen.
        self.looking_since = time.time()
        self._opened_at = time.monotonic()
        self._prompts: dict[SessionRef, str | None] = {}

    def find(
        self,
        taken: Container[str],
        as_of: float,
        *,
        alive: bool,
        latest: bool,
        only_resumed: bool,
        by_directory: bool,
    ) -> RecentSession | None:
        """The worker's session, or None. It raises ``Ambiguous`` once no more evidence can come.

        With ``by_directory``, a worker that has ended gets the only session that may be its own.
        """
        here, self.doubtful = self._unclaimed(as_of, alive=alive), []
        since = self._target.since - CLOCK_SLACK_SECONDS
        later = {x.session.id: x for x in (each.since(since) for each in here) if x}
        later = {key: x for key, x in later.items() if not (only_resumed and x.is_new)}
        if not later:
            return None
        facts = [self._facts_of(later.get(each.session.id, each)) for each in here]
        runs = self._as_authors(facts, alive=alive)
        facts = authors.with_unwritten(facts, self._unwritten(as_of), runs)
        is_under_way = any(run.is_headless and not run.ended_at for run in self._runs.own)
        may_learn = alive and (self._is_young or is_under_way)
        by = authors.possible_authors(facts, runs, is_last_look=not may_learn)
        possible = [x for key, x in later.items() if any(run.is_own for run in by[key])]
        is_terminal = alive and not self._runs.is_headless
        if is_terminal and self._target.armed_at:
            possible = self._in_use(possible, as_of)
        self.doubtful = [each.session.id for each in possible]
        sure = [x for x in possible if all(run.is_own for run in by[x.session.id])]
        if recent := self._first_of([x for x in sure if x.session.id not in taken], by):
            if is_terminal and latest and any(each.at > recent.at for each in possible):
                raise ambiguous(self._target, self.doubtful)  # It may have gone on to a later one.
            if not (alive or by_directory) and self._lacks_evidence(recent, by[recent.session.id]):
                raise ambiguous(self._target, self.doubtful)
            return None if alive and self._may_be_a_neighbours(recent, as_of) else recent
        rivals = {run for each in possible for run in by[each.session.id]}
        lacks_sessions = may_learn and len(possible) < len(rivals)
        # Some agents write a turn's start before its prompt.
        young = (x for x in possible if time.time() - x.at < START_UP_SECONDS)
        lacks_prompt = alive and any(self._facts_of(each).prompt is None for each in young)
        lacks_agent = alive and self._is_young and not self._runs.agents
        if not possible or lacks_sessions or lacks_prompt or lacks_agent:
            return None
        raise ambiguous(self._target, self.doubtful)

    @property
    def _is_young(self) -> bool:
        return time.time() - self._target.since < START_UP_SECONDS

    def _unclaimed(self, as_of: float, *, alive: bool) -> list[RecentSession]:
        """The sessions in its directory. The processes there are then looked at too."""
        directories = {self._directory, *(run.directory for run in self._runs.own)}
        everywhere = self._recent.all(as_of)
        here = [x for x in everywhere if x.lies_in(directories) and self._is_unclaimed(x, as_of)]
        if alive:
            here = [each for each in here if not self._is_a_stopped_workers(each)]
        else:
            others = (x for x in everywhere if not x.lies_in(directories) and self._was_sent_to(x))
            here += (each for each in others if self._is_unclaimed(each, as_of))
        listed_as_of = time.monotonic() - (0 if here else _LISTING_SECONDS)
        self._runs.look_at_others(directories, max(listed_as_of, self._opened_at))
        return here

    def _is_a_stopped_workers(self, recent: RecentSession) -> bool:
        """A server goes on holding such a session, and its own process is no longer a rival."""
        workers, session_id = self._scope.workers, recent.session.id
        stopped_at = workers.stopped_at(session_id)
        return bool(stopped_at and workers.of_session(session_id) and not recent.since(stopped_at))

    def _was_sent_to(self, recent: RecentSession) -> bool:
        """Whether its command line has that prompt, and had it work in that other directory."""
        words = self._runs.seen.words.union(*(run.words for run in self._runs.own))
        if not recent.directory or self._facts_of(recent).prompt not in words:
            return False
        paths = recent.directory, os.path.relpath(recent.directory, self._directory)
        spellings = (x for path in paths for x in (path, f"{path}/", f"./{path}", f"./{path}/"))
        if not words.isdisjoint(map(word_of, spellings)):
            return True
        wants_worktree = not words.isdisjoint(map(word_of, _WORKTREE_OPTIONS))
        return wants_worktree and project_of(recent.directory) == project_of(self._directory)

    def _in_use(self, possible: list[RecentSession], as_of: float) -> list[RecentSession]:
        """Of a terminal's sessions, those that have the work which the watch is for."""
        if len(possible) == 1 and _presence_of(possible[0], as_of).is_live:
            # After `/new`, the server still holds the old thread, and the new one is unwritten.
            made_at = possible[0].made_at or 0.0
            if possible[0].has_jobs or all(each.at < made_at for each in self._unwritten(as_of)):
                return possible
        return [each for each in possible if each.is_running or each.since(self._target.armed_at)]

    def _unwritten(self, as_of: float) -> list[SessionFacts]:
        """The threads that a server has opened for terminals, and that have had no prompt."""
        return [
            SessionFacts(session_id, provider.name, frozenset(), None, made_at, made_at)
            for holder, (provider, session_id) in self._scope.holders(as_of)
            if session_id not in provider.files
            and (made_at := time_in(session_id))
            and provider.liveness.holds_for_others(holder)
        ]

    def _first_of(
        self, sure: list[RecentSession], by: Mapping[str, list[Run]]
    ) -> RecentSession | None:
        """The earliest. None if a run has two, which shows that a neighbour ran unseen."""
        named = [x for x in sure if any(self._is_named(x, run) for run in by[x.session.id])]
        first = min(sure := named or sure, key=lambda each: each.at, default=None)
        others = {run.pids for each in sure if each is not first for run in by[each.session.id]}
        return first if first and others.isdisjoint(x.pids for x in by[first.session.id]) else None

    def _is_named(self, recent: RecentSession, run: Run) -> bool:
        facts = self._facts_of(recent)
        return facts.prompt in run.words or bool(facts.names & run.words)

    def _lacks_evidence(self, recent: RecentSession, runs: list[Run]) -> bool:
        """Whether it began while a neighbour could run unseen, and nothing ties it to the worker.

        A command line that names it does. So does a write since the search began, when a neighbour
        would have been seen, if the session also began as the worker's would: with the prompt on
        the command line, and in a headless run at once.
        """
        if recent.at >= self.looking_since or any(self._is_named(recent, run) for run in runs):
            return False
        # `run` looks from the moment that it has started its worker, however quick that is.
        is_from_run = self._scope.workers.of_process(self._target.pid, self._target.since)
        written_at = recent.session.provider.written_at(recent.session.id)
        if written_at < self.looking_since and not is_from_run:
            return True
        late = [x for x in runs if x.is_headless and recent.at - x.started_at > START_UP_SECONDS]
        return all(run.names_its_work or run in late for run in runs)

    def _as_authors(self, facts: list[SessionFacts], *, alive: bool) -> list[Run]:
        """Each run under the name of every agent whose sessions it may be writing."""
        seen = self._runs.seen
        runs = [
            replace(run, words=seen.words) if run.is_own and run.hides_prompt else run
            for run in seen.runs
            if run.program in PROGRAMS
        ]
        if any(run.is_own for run in runs):
            return runs
        others = [run for run in seen.runs if run.program not in PROGRAMS]
        own = [run for run in others if run.is_own]
        whole = Run((self._target.pid,), "", self._target.since, self._directory, True, seen.words)
        for agent in {each.agent for each in facts}:
            sessions = [each for each in facts if each.agent == agent]
            words = seen.words.union(*(run.words for run in own))
            is_named = any(each.prompt in words or each.names & words for each in sessions)
            # A program may have an agent built in. Or it may be slow to start one.
            may_embed = any(not run.is_shell for run in own) and not (
                self._is_young or any(run.program == agent for run in runs)
            )
            if not alive or is_named or (may_embed if agent in PROGRAMS else own):
                runs.append(replace(whole, program=agent, words=words))
                runs += [replace(run, program=agent) for run in others if not run.is_own]
        return runs

    def _is_unclaimed(self, recent: RecentSession, as_of: float) -> bool:
        """Whether no registry or lock shows it to be another process's."""
        if (session := recent.session).id in self._seen_holders:
            return False
        presence = session.provider.liveness.presence(session.id, as_of)
        if presence.is_live:
            return bool(presence.pid and session.provider.liveness.holds_for_others(presence.pid))
        quiet_for = time.time() - session.provider.written_at(session.id)
        is_left = quiet_for > _LEAVING_SECONDS and _is_closed(recent, presence)
        if is_left and self._outlives(recent, presence):
            self._seen_holders[session.id] = False
        return session.id not in self._seen_holders

    def _facts_of(self, recent: RecentSession) -> SessionFacts:
        provider, session_id = session = recent.session
        if not (prompt := self._prompts.get(session)):
            first = first_entry(session, recent.turn_starts[0], Prompt)
            prompt = self._prompts[session] = first.text if first else None
        names = frozenset(map(word_of, (session_id, *provider.files.get(session_id, ()))))
        word = word_of(prompt) if prompt else None
        return SessionFacts(session_id, provider.name, names, word, recent.at, recent.made_at)

    def _outlives(self, recent: RecentSession, presence: Presence) -> bool:
        """Whether the worker runs on, although it would have ended with that session."""
        runs = [x for x in self._runs.own if x.program == recent.session.provider.name]
        runs = [run for run in runs if not run.ended_at and run.started_at < recent.at]
        if _is_closed(recent, presence):
            return bool(runs)
        was_unwatched = not recent.is_running and recent.at < self.looking_since
        unlike = (run.is_headless and not self._is_named(recent, run) for run in runs)
        return was_unwatched and any(unlike)

    def _may_be_a_neighbours(self, recent: RecentSession, as_of: float) -> bool:
        """Whether it may be an unseen neighbour's, while the worker has yet to take one."""
        presence, seen = _presence_of(recent, as_of), self._runs.seen
        words = seen.words.union(*(run.words for run in self._runs.own))
        if presence.is_live or self._facts_of(recent).names & words:
            return False
        if self._outlives(recent, presence):
            return True
        if _is_closed(recent, presence):
            return self._is_young
        if self._facts_of(recent).prompt in words:
            return self._is_young and not recent.is_running and recent.at < seen.first_looked_at
        return self._is_young and recent.at < self.looking_since


def ambiguous(target: ExpectedTarget, ids: list[str]) -> Ambiguous:
    return Ambiguous(
        f"Nothing shows which session is that of process {target.pid}. It may be one of these, "
        f"or they may be another's: {', '.join(ids)}. Wait on the right one with "
        "`--since prompt`. Next time, give each worker its own directory, or its own prompt or "
        "session id on the command line.",
        candidates=[{"session_id": each} for each in ids],
    )


def _presence_of(recent: RecentSession, as_of: float) -> Presence:
    return recent.session.provider.liveness.presence(recent.session.id, as_of)


def _is_closed(recent: RecentSession, presence: Presence) -> bool:
    is_unlisted = presence.activity is Activity.UNLISTED and recent.is_announced
    return is_unlisted or presence.activity is Activity.GONE
