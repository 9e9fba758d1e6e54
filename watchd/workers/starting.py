"""One `run`, up to the start of its process: the checks, the name, the worktree and the record."""

import os
import re
import tempfile
import time
from contextlib import ExitStack, suppress
from pathlib import Path

from watchd.api.waits import ArmResult
from watchd.api.workers import Run, RunResult
from watchd.errors import InvalidArgument, NotAllowed, Unavailable, quoted
from watchd.model import Caller
from watchd.providers.kit.programs import PROGRAMS, Command
from watchd.settings.paths import Home
from watchd.store.workers import Worker, WorkerStore
from watchd.system import kernel
from watchd.system.locks import locked
from watchd.system.sandbox import in_sandbox
from watchd.util.digest import digest
from watchd.watch.cursor import PREFIX
from watchd.watch.locate.process_search import EndedWithoutSession
from watchd.workers import launch, worktrees

_LOCK_SECONDS = 60.0
#: It becomes part of a branch, a folder and a tab's title.
_NAME = re.compile(r"\w[\w-]{0,49}")
#: These would be read as an id, a cursor or a command of `wait`.
_TAKEN_NAME = re.compile(rf"(?=.*[0-9])[0-9a-f-]{{6,}}|{PREFIX}.*|self|arm|close|list|on|resume")
_UNKEPT = "Nothing can be stored from here, so other commands will not know this worker's name."
_SANDBOXED = "The worker runs in this sandbox, which may end it as soon as this command ends."
_UNCOMMITTED = "The worktree has the last commit of {}, without the uncommitted changes there."


class WorkerStart:
    """Making one checks the request, and changes nothing."""

    def __init__(self, request: Run, caller: Caller, home: Home) -> None:
        self._request, self._home = request, home
        self._directory = kernel.real_path(caller.absolute(request.cwd or "."))
        if not (caller.cwd or request.cwd) or not os.path.isdir(self._directory):
            place = quoted(request.cwd) if request.cwd else "The current directory"
            raise InvalidArgument(f"{place} does not exist. Start the worker in one that does.")
        _check(request)
        self.command = launch.checked_command(request.command, self._directory)
        self._worktree: worktrees.Worktree | None = None
        self._warnings = [_SANDBOXED] if in_sandbox() else []

    def begin(self, turn: ExitStack) -> Worker:
        """Close ``turn`` once the session is known. Until then, a start that is like it waits."""
        name, folder = self._request.name, self._writable_folder()
        store = WorkerStore(str(folder))
        try:
            store.prune(time.time())
            if likeness := self._likeness():
                _lock(turn, folder, "start", likeness)
            with ExitStack() as naming:
                if name:
                    _lock(naming, folder, "name", name)
                    _check_is_free(name, store)
                stem = folder / f"{name or 'worker'}-{os.urandom(4).hex()}"
                worker = self._start(str(stem))
                store.put(worker)
                return worker
        except OSError as error:
            raise Unavailable(f"Cannot use {folder}: {error.strerror}. Check the disk.") from None

    def _start(self, stem: str) -> Worker:
        request, directory = self._request, self._directory
        if request.worktree is not False:
            branch = None if request.worktree is True else request.worktree
            self._worktree = worktrees.create(directory, branch, request.name or "worker")
            directory = self._worktree.directory
            if self._worktree.lacks_changes:
                self._warnings.append(_UNCOMMITTED.format(self._worktree.origin))
        try:
            return launch.start(request, self.command, directory, stem, self._home)
        except Exception:
            if self._worktree:
                worktrees.remove_if_untouched(self._worktree)
            raise

    def _likeness(self) -> object:
        """What it shares with the starts from which only the time could tell its session apart.

        A terminal's new session may not even show its directory.
        """
        command = Command.of(self.command)
        if command.program not in PROGRAMS:
            return None
        if not command.is_headless:
            return command.program
        if self._request.worktree is not False:
            return None
        hides_prompt = PROGRAMS[command.program].hides_arguments
        return command.program, self._directory, () if hides_prompt else sorted(command.words)

    def _writable_folder(self) -> Path:
        with suppress(OSError):
            self._home.create()
            self._home.workers.mkdir(mode=0o700, exist_ok=True)
            tempfile.TemporaryFile(dir=self._home.workers).close()
            return self._home.workers
        if self._request.name:
            self._warnings.append(_UNKEPT)
        try:
            return Path(tempfile.mkdtemp(prefix="ccwatch-worker-"))
        except OSError:
            raise Unavailable(
                f"Neither {self._home.workers} nor a temporary folder can be written, and a worker "
                "needs a log. Run this outside the sandbox, or set TMPDIR."
            ) from None

    def result(self, worker: Worker, armed: ArmResult) -> RunResult:
        result: RunResult = {
            "status": "armed",
            "cursor": armed["cursor"],
            "events": [],
            "targets": armed["targets"],
            "warnings": [*self._warnings, *armed["warnings"]],
            "pid": worker.pid,
            "log": worker.log,
        }
        if worker.name:
            result["name"] = worker.name
        if self._worktree:
            result["worktree"], result["branch"] = self._worktree.path, self._worktree.branch
        return result

    def failure(self, worker: Worker) -> EndedWithoutSession:
        """For a worker that has ended without a session."""
        remark = ""
        if self._worktree and not worktrees.remove_if_untouched(self._worktree):
            remark = f"Its worktree is kept, at {self._worktree.path}. "
        return EndedWithoutSession.of_worker(worker, remark)


def _check(request: Run) -> None:
    if request.terminal and in_sandbox():
        raise NotAllowed(
            "A worker in a new terminal would have the terminal's rights, and not this sandbox's. "
            "Leave out --terminal, or ask the user to start it."
        )
    if request.terminal and request.input is not None:
        raise InvalidArgument("A worker in a terminal reads that terminal. Leave out the input.")
    if request.worktree == "":
        raise InvalidArgument("The worktree's branch is empty. Name one, or leave the name out.")
    name = request.name
    if name is not None and (not _NAME.fullmatch(name) or _TAKEN_NAME.fullmatch(name)):
        raise InvalidArgument(
            f"{quoted(name, 60)} cannot name a worker. Give up to 50 letters, digits, _ and -, "
            "that do not read as an id, as `self` or as a command of `ccwatch wait`."
        )


def _check_is_free(name: str, store: WorkerStore) -> None:
    if (other := store.named(name)) and other.is_alive:
        raise InvalidArgument(
            f"A worker called {name} is running, as process {other.pid}. "
            f"Choose another name, or end that one with `ccwatch stop {name}`."
        )


def _lock(stack: ExitStack, folder: Path, kind: str, key: object) -> None:
    """Keys share 256 files of each kind, so that these do not pile up."""
    with suppress(TimeoutError):  # At worst, the session is then reported as ambiguous.
        path = folder / f".{kind}-{digest(key, size=1).hex()}.lock"
        stack.enter_context(locked(path, _LOCK_SECONDS))
