"""The agents that run in one process's tree, and the others that could write the same sessions."""

import os
import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress

from msgspec import Struct
from msgspec.structs import replace

from watchd.model import Glimpse
from watchd.providers.kit import programs
from watchd.providers.kit.programs import PROGRAMS, Command
from watchd.system import kernel, processes

_TABLE = programs.CommandTable()
_SAME_START_SECONDS = 1.0


class Run(Struct, frozen=True, array_like=True):
    """One start of a program: its process, with the child to which a launcher leaves the work."""

    pids: tuple[int, ...]
    program: str
    started_at: float
    directory: str
    #: It is in the tree of the process that the wait was given.
    is_own: bool
    #: The hashed words of its command line, and the paths of the transcripts that it has open.
    words: frozenset[bytes] = frozenset()
    is_headless: bool = False
    is_shell: bool = False
    #: Its parent and its process group.
    family: tuple[int, int] = (0, 0)
    #: When it was first seen to have ended.
    ended_at: float | None = None
    #: Its command line seems to have a prompt or a session id, by which its session would be known.
    names_its_work: bool = False

    @property
    def hides_prompt(self) -> bool:
        known = PROGRAMS.get(self.program)
        return bool(known and known.hides_arguments and not self.words)


class SeenRuns(Struct, frozen=True, array_like=True):
    """What has been seen of the runs. It is stored, since an ended process leaves no sign."""

    #: The live processes of the tree, each with a time by which it had started.
    tree: dict[int, float]
    first_looked_at: float
    runs: tuple[Run, ...] = ()
    #: The hashed words of the command lines in the tree.
    words: frozenset[bytes] = frozenset()


class Runs:
    """The runs in a process's tree and beside it, kept up to date by each look. It blocks.

    ``glimpses`` are the caller's, which may be all that is left of a command line.
    """

    def __init__(
        self, pid: int, since: float, seen: SeenRuns | None, glimpses: Mapping[int, Glimpse]
    ) -> None:
        roots = [] if seen else [pid, *programs.upstream_of(pid)]
        tree = {each: processes.lasting_start(each, since + _SAME_START_SECONDS) for each in roots}
        self.seen = seen or SeenRuns(tree, time.time())
        self._pid, self._glimpses = pid, glimpses
        if seen is None and (glimpse := glimpses.get(pid)) and glimpse.arguments:
            self._note({pid: Command.of(glimpse.arguments)}, is_own=True)

    @property
    def own(self) -> list[Run]:
        return [run for run in self.seen.runs if run.is_own]

    @property
    def agents(self) -> list[Run]:
        """The runs in its tree that are known to be agents, the eldest first."""
        return [run for run in self.own if run.program in PROGRAMS]

    @property
    def is_headless(self) -> bool:
        return any(run.is_headless for run in self.agents[:1])

    def is_tool(self, lineage: Sequence[int], agent: str) -> bool:
        """Whether a process of that agent was started by another agent in the tree."""
        others = (run for run in self.agents if run.program != agent and not run.ended_at)
        return any(not set(run.pids).isdisjoint(lineage[1:]) for run in others)

    def look_at_tree(self) -> bool:
        """Whether any process of it is alive."""
        tree = processes.Tree(self.seen.tree, programs.is_shared_server)
        if not tree.look(self._pid) and (orphan := self._orphan()):
            tree = processes.Tree({orphan: time.time() + 1}, programs.is_shared_server)
            tree.look(self._pid)
        self.seen = replace(self.seen, tree=tree.started_by)
        self._note({pid: programs.command_of(pid) for pid in tree.pids}, is_own=True)
        return bool(tree.pids)

    def look_at_others(self, directories: set[str] | None, as_of: float) -> None:
        """With None, in every directory."""
        wanted = {*PROGRAMS, *(run.program for run in self.own)}
        others = {
            pid: command
            for pid, command in _TABLE.commands(as_of).items()
            if command.program in wanted and pid not in self.seen.tree and not command.is_server
        }
        self._note(others, is_own=False, directories=directories)

    def servers(self, agent: str, paths: Collection[str]) -> list[int]:
        """That agent's servers that have one of those files open."""
        commands = _TABLE.commands(time.monotonic())
        pids = [pid for pid, each in commands.items() if each.program == agent and each.is_server]
        wanted = set(map(kernel.real_path, paths))
        return [pid for pid in pids if wanted.intersection(processes.open_files(pid))]

    def _note(
        self, commands: Mapping[int, Command], *, is_own: bool, directories: set[str] | None = None
    ) -> None:
        # A forked shell shows the script of its parent, which may start other workers too.
        commands = {pid: x for pid, x in commands.items() if not (x.is_shell and _is_fork(pid))}
        runs = [run for run in self.seen.runs if run.is_own == is_own]
        found = [
            run
            for run in self._runs_among(commands, is_own=is_own)
            if directories is None or run.directory in directories
        ]
        for index, run in enumerate(runs):
            if now := next((each for each in found if _is_same(run, each)), None):
                found.remove(now)
                pids, words = tuple(dict.fromkeys(run.pids + now.pids)), run.words | now.words
                runs[index] = replace(run, pids=pids, words=words, ended_at=None)
            elif not run.ended_at:
                runs[index] = replace(run, ended_at=time.time())
        rest = [run for run in self.seen.runs if run.is_own != is_own]
        # What an agent starts is its tools, whose command lines say nothing of its session.
        is_starting = is_own and not any(run.program in PROGRAMS for run in runs)
        if is_own and not is_starting:
            found = [run for run in found if run.program in PROGRAMS]
        words = self.seen.words.union(*(x.words for x in commands.values() if is_starting))
        ordered = sorted([*rest, *runs, *found], key=lambda run: run.started_at)
        self.seen = replace(self.seen, runs=tuple(ordered), words=words)

    def _runs_among(self, commands: Mapping[int, Command], *, is_own: bool) -> Iterator[Run]:
        groups: dict[int, list[int]] = {}
        for pid in (pid for pid, command in commands.items() if command.program):
            first = pid
            for parent in processes.lineage(pid)[1:]:
                if parent not in commands or commands[parent].program != commands[pid].program:
                    break
                first = parent
            groups.setdefault(first, []).append(pid)
        for first, pids in groups.items():
            early = self._glimpses.get(first)
            if not (glimpse := processes.glimpse(first) or early):
                continue
            command = commands[first]
            if early and not command.arguments and early.arguments:
                command = command._replace(arguments=Command.of(early.arguments).arguments)
            cwd = glimpse.cwd or (early and early.cwd) or "/"
            yield Run(
                tuple(pids),
                command.program,
                glimpse.started_at,
                command.directory_from(cwd),
                is_own,
                command.words | programs.files_written_by(pids),
                command.is_headless,
                command.is_shell,
                _family_of(first),
                names_its_work=_names_its_work(command),
            )

    def _orphan(self) -> int | None:
        """The child of a launcher that was killed before the child was seen."""
        for run in self.own:
            known = PROGRAMS.get(run.program)
            if not (known and known.has_launcher and len(run.pids) == 1 and not run.ended_at):
                continue
            commands = _TABLE.commands(time.monotonic())
            alike = {pid: each for pid, each in commands.items() if each.program == run.program}
            for other in self._runs_among(alike, is_own=True):
                has_moved = other.family[0] != run.family[0] and other.family[1] == run.family[1]
                is_alike = other.directory == run.directory and other.words >= run.words
                if has_moved and is_alike and other.started_at >= run.started_at:
                    joined = replace(run, pids=run.pids + other.pids)
                    runs = (joined if each is run else each for each in self.seen.runs)
                    self.seen = replace(self.seen, runs=tuple(runs))
                    return other.pids[0]
        return None


def _names_its_work(command: Command) -> bool:
    """A prompt has several words, or comes last and straight after a flag such as `-p`."""
    arguments, known = command.arguments, PROGRAMS.get(command.program)
    if any(len(each.split()) > 1 or each.startswith("--session-id") for each in arguments):
        return True
    flag, last = ["", "", *arguments][-2:]
    return bool(known and flag in known.headless and not last.startswith("-"))


def _is_same(earlier: Run, later: Run) -> bool:
    return earlier.program == later.program and not set(earlier.pids).isdisjoint(later.pids)


def _is_fork(pid: int) -> bool:
    line = processes.command_line(pid)
    return bool(line) and line in map(processes.command_line, processes.lineage(pid)[1:2])


def _family_of(pid: int) -> tuple[int, int]:
    with suppress(OSError, IndexError):
        return processes.lineage(pid)[1], os.getpgid(pid)
    return 0, 0
