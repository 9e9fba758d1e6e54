"""Which agent a process runs, and what its command line names."""

import os
import re
import shlex
import threading
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import pairwise, takewhile
from typing import NamedTuple

from watchd.system import kernel, processes
from watchd.util.digest import digest


class Program(NamedTuple):
    """How to recognise one agent's processes by their command lines."""

    #: Fits the path of the program, or of the script that an interpreter runs.
    path: str
    #: The arguments of a run that has no terminal.
    headless: tuple[str, ...]
    #: The arguments of servers, which do the work of any terminal.
    servers: tuple[str, ...] = ()
    #: The process that is started leaves the work to a child, which outlives it.
    has_launcher: bool = False
    #: It overwrites its command line soon after it starts.
    hides_arguments: bool = False


_PRINT, _PROMPT = ("-p", "--print"), ("-p", "--prompt")
#: By provider. Any other agent's process is known only by the name of its program.
PROGRAMS = {
    "claude": Program(r"/claude$|/claude/versions/|/claude-code/cli$", _PRINT),
    "codex": Program(
        r"/codex(-(x86_64|aarch64)[^/]*)?$", ("exec", "e", "review"), ("app-server", "exec-server")
    ),
    "copilot": Program(r"/copilot$|/@github/copilot/", _PROMPT, has_launcher=True),
    "pi": Program(r"/pi$|/pi-coding-agent/", _PRINT, hides_arguments=True),
    "gemini": Program(r"/gemini$|/gemini-cli/", _PROMPT, has_launcher=True),
    "opencode": Program(r"/\.?opencode$", ("run",), ("serve",)),
}

_SHELL = re.compile(r"-?(ba|da|z|k|fi|a)?sh")
_INTERPRETER = re.compile(r"node(js)?|bun|deno|python[0-9.]*")
_EXTENSION = re.compile(r"\.([cm]?js|exe|py)$")
_WRAPPERS = frozenset(
    "cat env nice nohup npm npx script setsid sleep stdbuf sudo tail tee time timeout uv".split()
)
_FILTERS = frozenset("awk cat cut gawk grep gzip head jq mawk sed sort tail tee tr".split())
_NAME_A_DIRECTORY = ("-C", "--cd", "--cwd", "--dir")
_MOST_WORDS = 200


class Command(NamedTuple):
    """A command line, with any shell or interpreter taken off its front."""

    #: An agent's name, or else that of the program or script. Empty if it only runs others.
    program: str
    arguments: Sequence[str]
    is_shell: bool = False

    @classmethod
    def of(cls, line: Sequence[str]) -> "Command":
        path, *arguments = [word for word in line if word.strip()] or [""]
        name = os.path.basename(path.strip())
        is_shell = bool(_SHELL.fullmatch(name))
        if is_shell or _INTERPRETER.fullmatch(name):
            at = next((i for i, word in enumerate(arguments) if not word.startswith("-")), None)
            if at is None:
                return cls("" if is_shell else name, (), is_shell)
            if is_shell and any(re.fullmatch("-[abd-z]*c[a-z]*", x) for x in arguments[:at]):
                return cls("", [*_split(arguments[at]), *arguments[at + 1 :]], is_shell)
            path, arguments = arguments[at], arguments[at + 1 :]
        path = "/" + _EXTENSION.sub("", path.strip())
        agent = next((key for key, each in PROGRAMS.items() if re.search(each.path, path)), None)
        name = os.path.basename(path)[:100]
        return cls(agent or ("" if name in _WRAPPERS else name), arguments, is_shell)

    @property
    def is_headless(self) -> bool:
        known = PROGRAMS.get(self.program)
        return bool(known and any(x.partition("=")[0] in known.headless for x in self.arguments))

    @property
    def is_server(self) -> bool:
        known = PROGRAMS.get(self.program)
        return bool(known and set(known.servers) & set(self.arguments) and not self.is_headless)

    @property
    def words(self) -> frozenset[bytes]:
        """Whatever may be a prompt, an id or a path. A prompt may be given as several words."""
        last = self.arguments[-_MOST_WORDS:]
        values = (x for word in last if word.startswith("--") for x in word.split("=", 1))
        endings = (" ".join(last[index:]) for index in range(len(last)))
        return frozenset(map(word_of, filter(None, (*last, *values, *endings))))

    def values_of(self, flag: str) -> list[str]:
        """All that is given for a flag, which may be repeated and may take several words."""
        values: list[str] = []
        for index, word in enumerate(self.arguments, 1):
            if word == flag:
                values += takewhile(lambda each: not each.startswith("-"), self.arguments[index:])
            elif word.startswith(f"{flag}="):
                values.append(word.partition("=")[2])
        return values

    def directory_from(self, cwd: str) -> str:
        named = (value for flag, value in pairwise(self.arguments) if flag in _NAME_A_DIRECTORY)
        return kernel.real_path(os.path.join(cwd, next(named, "")))


def word_of(text: str) -> bytes:
    """A digest, since a prompt may hold a secret. Some agents put an argument in quotes."""
    return digest(*re.sub(r'["\\]', "", text).split(), size=8)


def _split(script: str) -> list[str]:
    words = shlex.shlex(script, posix=True, punctuation_chars=True)
    words.whitespace_split = True
    with suppress(ValueError):
        return list(words)
    return []


def command_of(pid: int) -> Command:
    return Command.of(processes.command_line(pid))


def is_shared_server(pid: int) -> bool:
    """The first terminal starts it as its child, and it then serves every terminal."""
    with suppress(OSError):
        return os.getpgid(pid) == pid and command_of(pid).is_server
    return False


def upstream_of(pid: int) -> list[int]:
    """The stages of a pipeline before a filter, back to one that is none. Only Linux tells.

    After `worker | tee log &`, the shell's `$!` is the filter.
    """
    stages = [pid]
    while _is_filter(stages[-1]):
        pipe = kernel.open_file(stages[-1], 0) or ""
        siblings = (x for each in processes.lineage(pid)[1:2] for x in processes.children_of(each))
        writers = [x for x in siblings if x not in stages and kernel.open_file(x, 1) == pipe]
        if not pipe.startswith("pipe:") or len(writers) != 1:
            break
        stages += writers
    return stages[1:]


def _is_filter(pid: int) -> bool:
    return any(os.path.basename(path) in _FILTERS for path in processes.command_line(pid)[:1])


def files_written_by(pids: Iterable[int]) -> frozenset[bytes]:
    """The transcripts that they have open for writing, as words."""
    paths = (path for pid in pids for path in processes.open_files(pid, for_writing=True))
    return frozenset(word_of(path) for path in paths if path.endswith((".jsonl", ".json")))


class CommandTable:
    """The command of every process. Many waits ask at once, so they share one listing."""

    def __init__(self) -> None:
        self._guard = threading.Lock()
        self._read_at = float("-inf")
        self._commands: dict[int, Command] = {}

    def commands(self, as_of: float) -> dict[int, Command]:
        with self._guard:
            if self._read_at < as_of:
                self._read_at = time.monotonic()
                lines = {pid: processes.command_line(pid) for pid in processes.visible_pids()}
                self._commands = {pid: Command.of(line) for pid, line in lines.items() if line}
            return self._commands
