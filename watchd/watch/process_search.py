"""Finding the session of a process, on evidence. It blocks.

A registry or a lock says which process holds a session. Where there is none, or a server holds the
sessions of every terminal, ``authors`` weighs what the processes themselves show.
"""

import os
import time
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from watchd.errors import Ambiguous, NotFound
from watchd.model import Glimpse
from watchd.providers import processes
from watchd.providers.base import Activity, Opening, Presence
from watchd.providers.programs import PROGRAMS, word_of
from watchd.providers.roster import Session
from watchd.tail.notify import Cue
from watchd.watch.authors import (
    CLOCK_SLACK_SECONDS,
    START_UP_SECONDS,
    Written,
    authors,
    with_unwritten,
)
from watchd.watch.begun import Begun, BegunSince, prompt_of, time_in
from watchd.watch.cursor import ExpectedTarget, Process
from watchd.watch.places import Places
from watchd.watch.process_ends import process_of
from watchd.watch.runs import Run, Runs, Seen

_LISTING_SECONDS = 0.25  # How old a list of processes may be while nothing is to be decided.
_LEAVING_SECONDS = 5.0

#: For each session that was seen held while a process lived, whether it was that process's.
Sightings = dict[str, bool]


class EndedWithoutSession(NotFound):
    pass


class Found(NamedTuple):
    session: Session
    process: Process
    #: The turns begun since the process started.
    openings: Sequence[Opening]
    #: The work is the whole run.
    is_headless: bool


class ProcessSearch:
    """``taken`` holds the sessions that the watch's other targets stand for."""

    def __init__(
        self,
        target: ExpectedTarget,
        places: Places,
        taken: set[str],
        glimpses: Mapping[int, Glimpse],
        earlier: tuple[Sightings, Seen | None] = ({}, None),
    ) -> None:
        self.sightings = dict(earlier[0])
        self.runs = Runs(target.pid, target.since, earlier[1], glimpses)
        #: Sessions that may prove to be its own.
        self.doubtful: list[str] = []
        self._target, self._places, self._taken = target, places, taken
        self._since = target.since - CLOCK_SLACK_SECONDS
        # A neighbour that started just before is told apart by the session that it made then.
        self._begun = BegunSince(places, self._since - START_UP_SECONDS)
        self._directory = os.path.realpath(os.fsdecode(target.value))
        self._looking_since = time.time()
        self._holders: dict[Session, int] = {}
        self._prompts: dict[Session, str | None] = {}

    @property
    def cues(self) -> set[Cue]:
        return {*self._begun.undecided, *self.runs.seen.tree}

    def find(self, as_of: float, *, needs_turn: bool = True) -> Found | None:
        """None while it may yet be found. Only a terminal is found without a turn of its own."""
        self._begun.undecided, self.doubtful = set(), []
        # Asked first: once it has ended, all that it wrote is there for the search below.
        if alive := self.runs.look_at_tree():
            self._note_holders(as_of)
        else:
            as_of, self._holders = time.monotonic(), {}
        if any(self.sightings.values()):
            found = self._of_holder(as_of, needs_turn=needs_turn)
        else:
            found = self._of_authors(as_of, alive=alive)
        if found:
            self._taken.add(found.session.id)
        elif not alive:
            raise EndedWithoutSession(
                f"Process {self._target.pid} has ended, and no turn of its was found in "
                f"{self._directory}. Look at its output. If it finished before this wait began, "
                "find its session in `ccwatch list`, and wait on that with `--since prompt`."
            )
        return found

    def _note_holders(self, as_of: float) -> None:
        self._holders = {}
        for provider, (holder, session_id) in self._places.ask(lambda each: each.holders(as_of)):
            lineage = processes.lineage(holder)
            # A server's threads can be anybody's, and a dead holder has lost its ancestors.
            if holder in self.runs.seen.tree:
                self._holders[Session(provider, session_id)] = holder
                self.sightings[session_id] = True
            elif not (
                session_id in self.sightings
                or self._target.pid in lineage
                or provider.holds_for_others(holder)
                or not processes.is_alive(holder)
            ):
                self.sightings[session_id] = False

    def _of_holder(self, as_of: float, *, needs_turn: bool) -> Found | None:
        own = (self._places.find(key, as_of) for key, is_its in self.sightings.items() if is_its)
        read = (self._begun.of(session, as_of) for session in own if session)
        begun = {x.session: x for x in (each and each.since(self._since) for each in read) if x}
        held = self._nearest([x for x in self._holders if not self._begun.is_subagent(x)])
        if not needs_turn and len({self._holders[each] for each in held if each in begun}) > 1:
            raise self._ambiguous([each.id for each in held])
        # A terminal stands for the session that it has now, and not for those that it has left.
        terminals = [x for x in held if not self._found(x, begun.get(x), as_of).is_headless]
        if terminals and not needs_turn and (self._target.armed_at or not begun):
            running = [x for x in terminals if x in begun and begun[x].is_running]
            used = [x for x in terminals if x in begun]
            if len(chosen := running or used or terminals) == 1:
                return self._found(chosen[0], begun.get(chosen[0]), as_of)
            if used:
                raise self._ambiguous([each.id for each in chosen])
        first = min(begun.values(), key=lambda each: each.at, default=None)
        return first and self._found(first.session, first, as_of)

    def _nearest(self, sessions: list[Session]) -> list[Session]:
        """An agent in the tree may have started others."""
        depths = {each: len(processes.lineage(self._holders[each])) for each in sessions}
        return [each for each in sessions if depths[each] == min(depths.values())]

    def _of_authors(self, as_of: float, *, alive: bool) -> Found | None:
        directories = {self._directory, *(run.directory for run in self.runs.own)}
        here = [x for x in self._begun.within(directories, as_of) if self._is_unclaimed(x, as_of)]
        listed_as_of = time.monotonic() - (0 if here else _LISTING_SECONDS)
        self.runs.look_at_others(directories, listed_as_of)
        later = {x.session.id: x for x in (each.since(self._since) for each in here) if x}
        if not later:
            return None
        written = [self._written(later.get(each.session.id, each)) for each in here]
        is_young = time.time() - self._target.since < START_UP_SECONDS
        may_learn = alive and (is_young or self._is_run_under_way)
        runs = self._as_authors(written, alive=alive, is_young=is_young)
        written = with_unwritten(written, self._unwritten(as_of), runs)
        by = authors(written, runs, is_last_look=not may_learn)
        possible = [x for key, x in later.items() if any(run.is_own for run in by[key])]
        if alive and (armed_at := self._target.armed_at) and not self._is_headless:
            active = [x for x in possible if x.is_running or x.since(armed_at)]
            is_held = len(possible) == 1 and self._presence(possible[0].session, as_of).is_live
            possible = possible if is_held else active
        sure = [x for x in possible if all(run.is_own for run in by[x.session.id])]
        self.doubtful = [each.session.id for each in possible]
        if begun := self._first_of(sure, by):
            if alive and self._may_be_a_neighbours(begun, as_of, is_young=is_young):
                return None
            self.sightings[begun.session.id] = True
            return self._found(begun.session, begun, as_of)
        rivals = {run for each in possible for run in by[each.session.id]}
        has_agent = any(run.program in PROGRAMS for run in self.runs.own)
        lacks_prompt = any(
            x.prompt is None and time.time() - x.at < START_UP_SECONDS
            for x in written
            if x.id in self.doubtful
        )
        is_open = (may_learn and len(possible) < len(rivals)) or (alive and lacks_prompt)
        if not possible or is_open or (alive and is_young and not has_agent):
            return None
        raise self._ambiguous(self.doubtful)

    def _unwritten(self, as_of: float) -> list[Written]:
        """A terminal has a server open its thread at once, which writes nothing until a prompt."""
        return [
            Written(session_id, provider.name, frozenset(), None, made_at, made_at)
            for provider, (holder, session_id) in self._places.ask(lambda x: x.holders(as_of))
            if session_id not in provider.files
            and (made_at := time_in(session_id))
            and provider.holds_for_others(holder)
        ]

    def _first_of(self, sure: list[Begun], by: Mapping[str, list[Run]]) -> Begun | None:
        """Two sessions for one run show that a neighbour has come and gone unseen."""
        sure = [each for each in sure if each.session.id not in self._taken]
        named = [x for x in sure if any(self._is_named(x, run) for run in by[x.session.id])]
        first = min(sure := named or sure, key=lambda each: each.at, default=None)
        others = {run.pids for each in sure if each is not first for run in by[each.session.id]}
        return first if first and others.isdisjoint(x.pids for x in by[first.session.id]) else None

    def _is_named(self, begun: Begun, run: Run) -> bool:
        written = self._written(begun)
        return written.prompt in run.words or bool(written.names & run.words)

    def _as_authors(self, written: list[Written], *, alive: bool, is_young: bool) -> list[Run]:
        """Each run under the name of every agent whose sessions it may be writing."""
        seen = self.runs.seen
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
        for agent in {each.agent for each in written}:
            sessions = [each for each in written if each.agent == agent]
            words = seen.words.union(*(run.words for run in own))
            is_named = any(each.prompt in words or each.names & words for each in sessions)
            # A program may have an agent built in. Or it may be slow to start one.
            may_embed = any(not run.is_shell for run in own) and not (
                is_young or any(run.program == agent for run in runs)
            )
            if not alive or is_named or (may_embed if agent in PROGRAMS else own):
                runs.append(replace(whole, program=agent, words=words))
                runs += [replace(run, program=agent) for run in others if not run.is_own]
        return runs

    def _is_unclaimed(self, begun: Begun, as_of: float) -> bool:
        """Whether no registry or lock shows it to be another process's."""
        if (session := begun.session).id in self.sightings:
            return False
        presence = self._presence(session, as_of)
        if presence.is_live:
            return bool(presence.pid and session.provider.holds_for_others(presence.pid))
        closed_for = time.time() - session.provider.written_at(session.id)
        is_ours_alive = any(
            run.program == session.provider.name and not run.ended_at and run.started_at < begun.at
            for run in self.runs.own
        )
        if is_ours_alive and _is_closed(begun, presence) and closed_for > _LEAVING_SECONDS:
            self.sightings[session.id] = False
        return session.id not in self.sightings

    def _may_be_a_neighbours(self, begun: Begun, as_of: float, *, is_young: bool) -> bool:
        """A neighbour may have finished unseen, while this process has yet to take a session."""
        presence = self._presence(begun.session, as_of)
        if presence.is_live or any(self._written(begun).names & x.words for x in self.runs.own):
            return False
        if _is_closed(begun, presence):
            agent = begun.session.provider.name
            return is_young or any(x.program == agent and not x.ended_at for x in self.runs.own)
        # Between two waits, only a neighbour with the very same prompt could pass for this one.
        has_prompt = any(self._is_named(begun, run) for run in self.runs.own)
        seen_from = self.runs.seen.first_looked_at if has_prompt else self._looking_since
        return is_young and not begun.is_running and begun.at < seen_from

    def _written(self, begun: Begun) -> Written:
        provider, session_id = session = begun.session
        if not (prompt := self._prompts.get(session)):
            prompt = self._prompts[session] = prompt_of(session, begun.openings[0])
        names = frozenset(map(word_of, (session_id, *provider.files.get(session_id, ()))))
        word = word_of(prompt) if prompt else None
        return Written(session_id, provider.name, names, word, begun.at, begun.made_at)

    @property
    def _is_headless(self) -> bool:
        agents = [run for run in self.runs.own if run.program in PROGRAMS]
        return bool(agents) and agents[0].is_headless

    @property
    def _is_run_under_way(self) -> bool:
        return self._is_headless and any(x.is_headless and not x.ended_at for x in self.runs.own)

    def _presence(self, session: Session, as_of: float) -> Presence:
        return session.provider.presence(session.id, as_of)

    def _found(self, session: Session, begun: Begun | None, as_of: float) -> Found:
        presence, openings = self._presence(session, as_of), begun.openings if begun else []
        has_ended = not self.runs.seen.tree and not presence.is_live
        is_unknown = not (self.runs.own or (begun and begun.is_announced))
        is_headless = (
            self._is_headless or bool(begun and begun.is_headless) or (has_ended and is_unknown)
        )
        # A program that gives a headless agent one task after another uses it as a terminal.
        is_driven = presence.is_live and len(openings) > 1
        process = process_of(self._target.pid, self._target.since)
        assert process is not None
        process = replace(process, writers=self._writers(session, presence))
        return Found(
            session, process, openings, presence.one_shot or (is_headless and not is_driven)
        )

    def _writers(self, session: Session, presence: Presence) -> tuple[Process, ...]:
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

    def _ambiguous(self, ids: list[str]) -> Ambiguous:
        return Ambiguous(
            f"Nothing shows which session is that of process {self._target.pid}. It may be one of "
            f"these, or they may be another's: {', '.join(ids)}. Wait on the right one with "
            "`--since prompt`. Next time, give each worker its own directory, or its own prompt "
            "or session id on the command line.",
            candidates=[{"session_id": each} for each in ids],
        )


def _is_closed(begun: Begun, presence: Presence) -> bool:
    is_unlisted = presence.activity is Activity.UNLISTED and begun.is_announced
    return is_unlisted or presence.activity is Activity.GONE
