"""Finding the session of a process, on evidence. It blocks.

A registry or a lock says which process holds a session. Where there is none, or a server holds the
sessions of every terminal, ``AuthorSearch`` weighs what the processes themselves show.
"""

import os
import time
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

from msgspec.structs import replace

from watchd.discovery.registry import SessionRef
from watchd.errors import NotFound
from watchd.model import Glimpse
from watchd.providers.base import Provider
from watchd.providers.kit.programs import PROGRAMS, word_of
from watchd.providers.presence import Presence
from watchd.providers.reading import TurnPosition
from watchd.store.workers import Worker
from watchd.system import processes
from watchd.tail.cues import Cue
from watchd.watch.cursor import ExpectedTarget, Process
from watchd.watch.locate.author_search import AuthorSearch, SeenHolders, ambiguous
from watchd.watch.locate.authors import CLOCK_SLACK_SECONDS, START_UP_SECONDS
from watchd.watch.locate.recent import RecentSession, RecentSessions, time_in
from watchd.watch.locate.runs import Run, Runs, SeenRuns
from watchd.watch.scope import ProviderScope
from watchd.watch.work.process_ends import process_of

_DIALOG_SECONDS = 3.0  # An agent takes over its terminal some time before it opens a session.
_WARNING_SECONDS = 5.0


class EndedWithoutSession(NotFound):
    """The process has ended, and no session is its own."""

    @classmethod
    def of_worker(cls, worker: Worker, remark: str = "") -> "EndedWithoutSession":
        code, lines = worker.exit_code(), worker.last_lines()
        how = "" if code is None else f" with the exit code {code}"
        said = f"Its last lines: {lines}" if lines else "It printed nothing. Check the command."
        return cls(
            f"The worker ended{how}, and no session of its was found. {remark}{said}",
            exit_code=code,
            last_lines=lines,
            log=worker.log,
        )


class ProcessSession(NamedTuple):
    """The session that was found for a process."""

    session: SessionRef
    process: Process
    #: The turns begun since the process started.
    turn_starts: Sequence[TurnPosition]
    #: The work is the whole run.
    is_headless: bool


class Delay(NamedTuple):
    """Why a live process has no session yet, as far as that is known."""

    #: What it is seen to be asking a person.
    dialog: str | None = None
    warning: str | None = None


class ProcessSearch:
    """The search for one process's session. ``taken`` has those of the watch's other targets."""

    def __init__(
        self,
        target: ExpectedTarget,
        scope: ProviderScope,
        taken: set[str],
        glimpses: Mapping[int, Glimpse],
        earlier: tuple[SeenHolders, SeenRuns | None] = ({}, None),
    ) -> None:
        self.seen_holders = dict(earlier[0])
        self.runs = Runs(target.pid, target.since, earlier[1], glimpses)
        self._target, self._scope, self._taken = target, scope, taken
        self._since = target.since - CLOCK_SLACK_SECONDS
        # A neighbour that started just before is told apart by the session that it made then.
        self._recent = RecentSessions(scope, self._since - START_UP_SECONDS)
        self._authors = AuthorSearch(target, scope, self.runs, self._recent, self.seen_holders)
        self._holders: dict[SessionRef, int] = {}

    @property
    def cues(self) -> set[Cue]:
        return {*self._recent.undecided, *self.runs.seen.tree}

    def take_over_from(self, earlier: "ProcessSearch") -> None:
        """That search is still under way, so no neighbour has run unseen since it began."""
        self._authors.looking_since = earlier._authors.looking_since
        self.runs.seen = earlier.runs.seen
        self.seen_holders.update(earlier.seen_holders)

    def find(
        self, as_of: float, *, needs_turn: bool = True, latest: bool = False
    ) -> ProcessSession | None:
        """None while it may yet be found. Only a terminal is found without a turn of its own.

        With ``latest``, a terminal's present session is wanted even if the watch reaches back.
        """
        self._recent.undecided = set()
        worker = self._scope.workers.of_process(self._target.pid, self._target.since)
        if worker and worker.session_id and not self._target.armed_at:
            self.seen_holders[worker.session_id] = True  # `run` saw it as it started.
        # Asked first: once it has ended, all that it wrote is there for the search below.
        if alive := self.runs.look_at_tree():
            self._note_holders(as_of)
        else:
            as_of, self._holders = time.monotonic(), {}
            pid, since = self._target.pid, self._since
            held = self._scope.ask(lambda each: each.liveness.held_earlier(pid, since, as_of))
            self.seen_holders.update((session_id, True) for _, session_id in held)
        found = None
        if held_one := any(self.seen_holders.values()):
            found = self._of_holder(as_of, needs_turn=needs_turn, latest=latest)
        # Claude Code announces a new id, and only then the one that it resumes. A short run can
        # end before that is seen.
        if not held_one or (self.runs.is_headless and not (found or alive)):
            # `--expect` promises a match by directory for a process that shows no agent.
            by_directory = needs_turn and not self.runs.agents
            recent = self._authors.find(
                self._taken,
                as_of,
                alive=alive,
                latest=latest,
                only_resumed=held_one,
                by_directory=by_directory,
            )
            if recent:
                self.seen_holders[recent.session.id] = True
                found = self._found(recent.session, recent, as_of)
        if found:
            self._taken.add(found.session.id)
            if worker and not worker.session_id:
                session = found.session
                self._scope.workers.note_session(worker, session.provider.name, session.id)
        elif worker and not alive:
            raise EndedWithoutSession.of_worker(worker)
        elif not alive:
            raise EndedWithoutSession(
                f"Process {self._target.pid} has ended, and no turn of its was found in "
                f"{os.fsdecode(self._target.value)}. Look at its output. If it finished before "
                "this wait began, find its session in `ccwatch list`, and wait on that with "
                "`--since prompt`."
            )
        return found

    def delay(self, as_of: float) -> Delay:
        """Why the last ``find`` gave nothing."""
        if not self.runs.seen.tree:
            return Delay()
        agents, doubtful = [x for x in self.runs.agents if not x.ended_at], self._authors.doubtful
        if agents and not doubtful and (dialog := _dialog_of(agents[0], self._scope, as_of)):
            return Delay(dialog)
        if time.time() - self._target.since < _WARNING_SECONDS:
            return Delay()
        if doubtful:
            why = f"Nothing shows so far that one of these is its own: {', '.join(doubtful)}"
        elif not agents:
            why = "No agent is seen to run in it. Check the process id"
        else:
            why = (
                "It may be waiting for a prompt, for the end of its input, or at a question such "
                'as "Trust this folder?". Look at its terminal or its output'
            )
        return Delay(warning=f"it has no session at work that can be seen. {why}.")

    def _note_holders(self, as_of: float) -> None:
        self._holders = {}
        for holder, (provider, session_id) in self._scope.holders(as_of):
            lineage = processes.lineage(holder)
            # A server's threads can be anybody's, and a dead holder has lost its ancestors.
            if self.runs.is_tool(lineage, provider.name):
                self.seen_holders[session_id] = False
            elif holder in self.runs.seen.tree or self._shows(provider, holder):
                self._holders[SessionRef(provider, session_id)] = holder
                self.seen_holders[session_id] = True
            elif not (
                session_id in self.seen_holders
                or self._target.pid in lineage
                or provider.liveness.holds_for_others(holder)
                or not processes.is_alive(holder)
            ):
                self.seen_holders[session_id] = False

    def _shows(self, provider: Provider, holder: int) -> bool:
        """Whether it is the client of a tmux session that it made, and that has the holder."""
        if not any(run.program == provider.name for run in self.runs.agents):
            return False
        if (name := provider.liveness.tmux_session_of(holder)) is None:
            return False
        lines = map(processes.command_line, self.runs.seen.tree)
        return any("tmux" in line[0] and ("-s", name) in pairwise(line) for line in lines if line)

    def _of_holder(self, as_of: float, *, needs_turn: bool, latest: bool) -> ProcessSession | None:
        own = (self._scope.find(key, as_of) for key, is_its in self.seen_holders.items() if is_its)
        read = (self._recent.of(session, as_of) for session in own if session)
        recent = {x.session: x for x in (each and each.since(self._since) for each in read) if x}
        # Only the highest holders count, since an agent may have started others.
        held = [each for each in self._holders if each not in self._recent.subagents]
        depths = {each: len(processes.lineage(self._holders[each])) for each in held}
        held = [each for each in held if depths[each] == min(depths.values())]
        if not needs_turn and len({self._holders[each] for each in held if each in recent}) > 1:
            raise ambiguous(self._target, [each.id for each in held])
        # A terminal stands for the session that it has now, and not for those that it has left.
        terminals = [x for x in held if not self._found(x, recent.get(x), as_of).is_headless]
        if terminals and not needs_turn and (latest or self._target.armed_at or not recent):
            running = [x for x in terminals if x in recent and recent[x].is_running]
            used = [x for x in terminals if x in recent]
            if used and not running and self._is_one_terminal(used):
                # The watch follows that process if its next work is in another of them.
                used = [max(used, key=lambda each: recent[each].turn_starts[-1].at or 0.0)]
            if len(chosen := running or used or terminals) == 1:
                return self._found(chosen[0], recent.get(chosen[0]), as_of)
            if used:
                raise ambiguous(self._target, [each.id for each in chosen])
        first = min(recent.values(), key=lambda each: each.at, default=None)
        return first and self._found(first.session, first, as_of)

    def _is_one_terminal(self, sessions: list[SessionRef]) -> bool:
        """Whether one terminal holds them all, as Codex does with threads that it has left."""
        holder, *others = {self._holders[each] for each in sessions}
        return not others and not sessions[0].provider.liveness.holds_for_others(holder)

    def _found(
        self, session: SessionRef, recent: RecentSession | None, as_of: float
    ) -> ProcessSession:
        presence = session.provider.liveness.presence(session.id, as_of)
        turn_starts = recent.turn_starts if recent else []
        has_ended = not self.runs.seen.tree and not presence.is_live
        is_unknown = not (self.runs.own or (recent and recent.is_announced))
        seems_headless = bool(recent and recent.is_headless) or (has_ended and is_unknown)
        # A program that gives a headless agent one task after another uses it as a terminal.
        is_driven = presence.is_live and len(turn_starts) > 1
        is_headless = (self.runs.is_headless or seems_headless) and not is_driven
        pid = self._target.pid
        process = process_of(pid, self.runs.seen.tree.get(pid, self._target.since))
        assert process is not None
        process = replace(process, writers=self._writers(session, presence))
        return ProcessSession(session, process, turn_starts, presence.one_shot or is_headless)

    def _writers(self, session: SessionRef, presence: Presence) -> tuple[Process, ...]:
        agent = session.provider.name
        if holder := self._holders.get(session):
            pids = [holder]
        else:
            pids = [pid for run in self.runs.own if run.program == agent for pid in run.pids]
            pids = [pid for pid in pids if pid in self.runs.seen.tree]
            if len(pids) == 1 and agent in PROGRAMS and PROGRAMS[agent].has_launcher:
                pids += processes.children_of(pids[0])
            if not presence.is_live:  # A server finishes the turn of a client that is killed.
                pids += self.runs.servers(agent, session.provider.files.get(session.id, ()))
        return tuple(filter(None, map(process_of, pids)))


def _dialog_of(run: Run, scope: ProviderScope, as_of: float) -> str | None:
    """What a terminal with no session asks, if it reads keys and its settings show that."""
    is_late = time.time() - run.started_at >= _DIALOG_SECONDS
    if run.is_headless or not is_late or not any(map(processes.reads_keys, run.pids)):
        return None

    def ask(provider: Provider) -> list[str | None]:
        if provider.name != run.program or _may_have_opened(provider, run, as_of):
            return []
        return [provider.liveness.opening_dialog(run.pids, run.directory)]

    return next((dialog for _, dialog in scope.ask(ask)), None)


def _may_have_opened(provider: Provider, run: Run, as_of: float) -> bool:
    for holder, session_id in provider.liveness.holders(as_of):
        if holder in run.pids:
            return True
        if provider.liveness.holds_for_others(holder):
            is_new = (time_in(session_id) or 0) >= run.started_at - CLOCK_SLACK_SECONDS
            may_be_its = is_new or word_of("resume") in run.words
            if may_be_its and provider.details(session_id).cwd in (None, run.directory):
                return True
    return False
