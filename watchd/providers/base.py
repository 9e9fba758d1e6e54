"""What the rest of ccwatch knows of any agent."""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from enum import Enum, auto
from typing import ClassVar, NamedTuple, Protocol, Self

from msgspec import Struct

from watchd.agents import Agent
from watchd.model import Caller, Condition, Details, Entry, Job, ToolCall
from watchd.providers.kit.export import SessionFiles
from watchd.providers.turns import Turns
from watchd.providers.wake_prompt import WakePrompt
from watchd.settings.paths import Home
from watchd.tail.marks import Gap
from watchd.tail.notify import Cue
from watchd.util.shell import shell_line


class Activity(Enum):
    """What is seen of a session from outside its transcript."""

    UNKNOWN = auto()
    #: No process announces it. That means gone only if its agent is one that announces itself.
    UNLISTED = auto()
    GONE = auto()
    #: A live process has it, and does not say what it is doing.
    HELD = auto()
    BUSY = auto()
    #: Between turns, with work going on.
    BACKGROUND = auto()
    IDLE = auto()
    BLOCKED = auto()


class JobEnd(NamedTuple):
    at: float
    #: Its process died, so it never finished.
    is_lost: bool = False


class Presence(Struct, frozen=True):
    activity: Activity = Activity.UNKNOWN
    #: When the activity began, if the agent says.
    since: float | None = None
    pid: int | None = None
    #: When that process took the session. Nothing that began earlier is still running.
    held_since: float | None = None
    #: What the user has called the session, where the process says so.
    name: str | None = None
    #: That process is a headless run which ends with its work, so its end is the work's end.
    one_shot: bool = False
    #: The jobs that the transcript leaves open, and that other evidence shows to be over.
    ended_jobs: Mapping[str, JobEnd] = {}
    #: Jobs that go on, and that only the transcripts of its subagents show.
    other_jobs: tuple[Job, ...] = ()
    #: For BLOCKED: permission, question or dialog.
    reason: str | None = None
    #: For BLOCKED: the call that waits, if it is a subagent's.
    subagent_call: ToolCall | None = None
    #: For BLOCKED: what tells this prompt from the next, where one call can make several.
    #: For GONE: the same for exits, where others go on writing in the session's file.
    occasion: float | None = None
    #: For UNKNOWN: the agent last said that it was working, but may have died since.
    claims_work: bool = False
    #: Why the process or its prompts cannot be seen from here.
    hidden_because: str | None = None
    prompts_hidden_because: str | None = None
    successor_id: str | None = None
    #: What to watch for the next change, and how soon to look again if nothing can be watched.
    cues: frozenset[Cue] = frozenset()
    recheck_after: float | None = None

    @property
    def is_live(self) -> bool:
        return self.activity not in (Activity.UNKNOWN, Activity.UNLISTED, Activity.GONE)


class Step(NamedTuple):
    """What one record gave, between the positions on either side of it."""

    before: bytes
    after: bytes
    entries: Sequence[Entry]


class Located(NamedTuple):
    """What one record gave, and the provider's own value by which to fetch it again."""

    locator: bytes
    entries: Sequence[Entry]
    #: The id and time that a message in the record has, or would have if there were one.
    record_id: str = ""
    at: float | None = None


class TurnPosition(NamedTuple):
    """The position just before a turn, and the end of the turn before, which may follow it."""

    position: bytes
    at: float | None
    previous_end_id: str | None


class SizeAndTime(NamedTuple):
    """How much of a session there is, as cheaply as that can be told. Any write changes it."""

    size: int
    written_at: float
    #: ``size`` can be given to ``seek_end``. A compressed file's cannot.
    seekable: bool = True
    #: Tells of an edit that kept the size and the time, where the session has its own files.
    changed_at: float | None = None
    #: Stays the same when its last file is appended to, and changes when another is touched.
    stamp: int | None = None
    #: Its agent writes its files anew, so that any write may have changed any message.
    is_rewritten: bool = False


class Reader(Protocol):
    """Reads one session. A position is the provider's own value; empty is the start.

    Any method may raise ``Gap``, or ``OSError`` for a file that is there but cannot be read.
    """

    position: bytes
    written_at: float
    cues: frozenset[Cue]

    @property
    def turns(self) -> Turns: ...

    @property
    def details(self) -> Details: ...

    def seek(self, position: bytes, *, with_jobs: bool = True) -> None:
        """Go on from a position that any reader gave, knowing what that reader knew."""

    def seek_end(self, *, with_jobs: bool = False, size: int | None = None) -> None:
        """Go to the end, or to where it was at that ``size``, in time that does not grow."""

    def seek_turn_starts(self, since: float) -> list[TurnPosition]:
        """Go to the end, and give at least the last turn and every one begun ``since`` then."""

    def read(self, wanted: tuple[type, ...]) -> tuple[list[Step], bool]:
        """A bounded batch of the steps that hold a ``wanted`` entry, and whether more is there."""

    def scan(self) -> tuple[list[Located], bool]:
        """As ``read``, for every entry, and with no position but the last."""

    def fetch(self, locators: Iterable[bytes]) -> Iterator[Sequence[Entry]]:
        """The tool calls and results at each, if the session has not been rewritten since."""

    def verify(self, position: bytes) -> None:
        """Check that what was read up to there is still there."""


class Holding(NamedTuple):
    pid: int
    session_id: str


class Claim(NamedTuple):
    """When one agent runs inside another, both may claim a caller. The nearer one is right."""

    #: How many processes lie between the caller and the agent, as far as is known.
    distance: float
    session_id: str
    #: When the agent took the session. Where processes are hidden, the later is the nearer.
    since: float = 0.0


class Unwakeable(Exception):
    def __init__(self, reason: str, instead: str, patience: float = 0.0) -> None:
        super().__init__(reason)
        #: Completes "Instead, …".
        self.instead = instead
        #: For how many seconds it is worth trying again.
        self.patience = patience


class Closed(Unwakeable):
    """No process that stays for another prompt has the session. One may resume it."""


class Asker(NamedTuple):
    """Who asked for a wake."""

    home: Home
    #: What a process within the session was given.
    env: Mapping[str, str]
    #: As ``Provider.terminal_of`` named it.
    terminal: str | None


#: Gives a session a prompt. It blocks, and may raise ``Unwakeable``.
Waker = Callable[[WakePrompt], None]


class Unresumable(Exception):
    """Its message says why, and what to do instead."""


_NO_PROCESS = (
    "nothing of {title}'s says whether a process has a session. Use `turn_end`, or `--stalled`"
)
_NO_PROMPTS = "{title} does not record when it waits for a person. Use `--stalled`"


class Provider(ABC):
    """One agent's folder. ``as_of`` is a monotonic time: an answer reflects all before it.

    Only discovery and reading are required. The rest says by default that nothing is known.
    """

    name: str
    title: str
    #: The folders in the root under which transcripts lie.
    transcript_folders: tuple[str, ...] = ("",)
    #: Those of them that hold too much else to be watched with all that lies below.
    crowded_folders: tuple[str, ...] = ()
    #: Each message says when it was written, so the time tells old ones from new.
    has_exact_times: bool = True
    #: Its messages' ids are made from their text, so an edit changes them.
    has_ids_from_text: ClassVar[bool] = False
    #: Completes "To wait without spending tokens, …". Few agents start a turn when a background
    #: command ends, and many give a tool call only a minute.
    free_wait: ClassVar[str] = "run `ccwatch wait CURSOR` in your shell, with its longest timeout"
    #: A prompt that a session has not taken when it ends is still there at its resume.
    keeps_queued_prompts: ClassVar[bool] = False
    #: The setting that lets this agent's sandboxed shell write to ``{folder}``.
    sandbox_setting: ClassVar[str] = ""
    #: What goes between its resume command and a prompt to begin with.
    prompt_flag: ClassVar[str] = ""
    #: The variable that has its resume command look in another root.
    root_variable: ClassVar[str] = ""
    #: What is wrong with a settings file of the agent's that may say where its sessions lie.
    settings_error: str | None = None

    def __init__(self, root: str, standalone_id: str | None = None) -> None:
        """With ``standalone_id``, ``root`` is that session's one file."""
        self.root = root
        self.is_standalone = standalone_id is not None
        #: The settings no longer describe it. Waits that have it go on.
        self.is_retired = False
        #: The root is the agent's ``own_root``. Its copies count for more than local files.
        self.is_fetched = False
        #: The root is in the library, which the index leaves alone.
        self.is_saved_copy = False

    # Discovery

    @property
    def place(self) -> str:
        """What a cursor must hold to find this provider again, if nothing else remembers it."""
        return f"file:{self.root}" if self.is_standalone else self.root

    @classmethod
    def roots_in_env(cls, caller: Caller, agent: Agent) -> Iterable[str]:
        return (
            caller.absolute(os.path.join(value, rest))
            for variable, rest in agent.variables.items()
            if (value := caller.env.get(variable))
        )

    @classmethod
    def owner_of(cls, path: str) -> tuple[str, str] | None:
        """The root and session id of a file that lies where this agent would have put it."""
        return None

    @classmethod
    def of_standalone_file(cls, path: str) -> tuple[Self, str] | None:
        """A provider for one file outside any root, if it has this agent's format."""
        return None

    def session_at(self, path: str) -> str | None:
        owner = self.owner_of(path)
        return owner[1] if owner else None

    def sessions_affected_by(self, path: str) -> Collection[str] | None:
        """The sessions that a change to that file may touch; None for any. It does no I/O."""
        return set(filter(None, [self.session_at(path)]))

    def embedded_subagents(self, session_id: str) -> Collection[str]:
        """The subagents that write, or once wrote, in that session's own file, as it is now.

        ``sessions_affected_by`` cannot know of a new one. This brings them into ``files``.
        """
        return ()

    def changes_since(self, token: object) -> tuple[object, Collection[str] | None]:
        """The next token, and the sessions changed, added or removed since that one.

        For a store of many sessions that can tell cheaply. None means that any may have.
        """
        return None, None

    @abstractmethod
    def refresh(self, as_of: float, session_id: str | None = None) -> None:
        """Bring ``files`` up to date, looking as far as a session of that id could lie."""

    def refresh_all(self, as_of: float) -> None:
        """As ``refresh``, for every session, subagents included."""
        self.refresh(as_of)

    @property
    @abstractmethod
    def files(self) -> Mapping[str, tuple[str, ...]]:
        """Each session's files, as of the last ``refresh``."""

    @property
    @abstractmethod
    def folders(self) -> frozenset[str]:
        """The paths that change when a session appears or moves."""

    @property
    def all_folders(self) -> frozenset[str]:
        """Every folder that holds a file of a session that ``refresh_all`` finds, or may."""
        return self.folders

    def folders_for(self, session_id: str) -> frozenset[str]:
        return self.folders

    @property
    @abstractmethod
    def unreadable(self) -> Sequence[OSError]:
        """Why some folders could not be listed."""

    def ids_starting(self, prefix: str, as_of: float) -> list[str]:
        """The sessions with a transcript whose id, or short form of it, starts so."""
        self.refresh(as_of, prefix)
        return [each for each in self.files if each.startswith((prefix, prefix.lower()))]

    def ids_named(self, name: str, as_of: float) -> list[str]:
        """Where that is quick to tell. The index knows every name and title."""
        return []

    # Reading

    @abstractmethod
    def reader(self, session_id: str) -> Reader: ...

    @abstractmethod
    def extent(self, session_id: str) -> SizeAndTime: ...

    def forget(self, session_id: str) -> None:
        """Drop what was parsed of the session for later readers, since it may have been edited."""
        return

    def written_at(self, session_id: str) -> float:
        """When the session's transcript last changed; 0 if it has none."""
        return self.extent(session_id).written_at

    def subagents_wrote_at(self, session_id: str, jobs: Collection[str]) -> float:
        """When any of its subagents last wrote; 0 if none did."""
        return 0.0

    def subagent_ids(self, session_id: str, name: str, as_of: float) -> Iterable[str]:
        """The sessions that one of a turn's ``subagents`` stands for, where it is no id."""
        return [name]

    def sidecar_details(self, session_id: str) -> Details:
        """What other files than its transcript say of it. That counts for more."""
        return Details()

    def names(self) -> Mapping[str, str]:
        """What the user has called sessions, where one file has that for all."""
        return {}

    def details(self, session_id: str) -> Details:
        """Empty if the session cannot be read."""
        return self._at_end(session_id).details

    def pending_call(self, session_id: str) -> ToolCall | None:
        """The first call that has no result yet."""
        return next(iter(self._at_end(session_id).turns.pending), None)

    def memory_patterns(self, directory: str | None) -> Iterable[str]:
        """Globs for the agent's standing notes in a directory, or with None in its own folder."""
        return ()

    def _at_end(self, session_id: str) -> Reader:
        reader = self.reader(session_id)
        with suppress(Gap, OSError):
            reader.seek_end()
        return reader

    # What can be waited for

    def unsupported(self, session_id: str) -> Mapping[Condition, str]:
        """The conditions that could never fire, each with why and what to use instead."""
        return {
            Condition.BLOCKED: _NO_PROMPTS.format(title=self.title),
            Condition.EXIT: _NO_PROCESS.format(title=self.title),
        }

    def caveats(self, session_id: str, conditions: Collection[Condition]) -> Iterable[str]:
        """Warnings for whoever arms those."""
        return ()

    def cheapest_wait(self, session_id: str, caller: Caller) -> str:
        """As ``free_wait``, within the limits of the way in which this session runs."""
        return self.free_wait

    # Processes

    @property
    def live_folder(self) -> str:
        """The folder that changes when a process takes or leaves a session."""
        return self.root

    def presence(
        self, session_id: str, as_of: float, turns: Turns | None = None, *, prompts: bool = False
    ) -> Presence:
        """``prompts`` asks also whether the work in ``turns`` waits for a person, at more cost."""
        return Presence()

    def holders(self, as_of: float) -> Iterator[Holding]:
        """Every live process that is seen to hold a session, with that session."""
        return iter(())

    def tmux_session_of(self, pid: int) -> str | None:
        """The tmux session into which the agent has moved itself, for a holder that has."""
        return None

    def holds_for_others(self, pid: int) -> bool:
        return False

    def opening_dialog(self, pids: Sequence[int], directory: str) -> str | None:
        """What a terminal that has no session is asking, if the agent's settings show that."""
        return None

    def claimed(self, as_of: float) -> list[str]:
        """The sessions that a process holds, or may hold where processes are hidden."""
        return []

    def identify(self, caller: Caller, ancestors: Sequence[int], as_of: float) -> Claim | None:
        """The session in which the caller runs, if it may be one of this agent's."""
        return None

    def terminal_of(self, session_id: str, caller: Caller, as_of: float) -> str | None:
        """A name for the caller's agent process, if that may move on or share its session."""
        return None

    def session_in(self, terminal: str, session_id: str, as_of: float) -> str:
        """The session in which a terminal that had ``session_id`` goes on."""
        return session_id

    def waker(self, session_id: str, asker: Asker, as_of: float) -> Waker:
        """Raises ``Unwakeable``."""
        raise Unwakeable(f"{self.title} offers no way to prompt a session", self.free_wait)

    def resume_command(self, session_id: str, *, fork: bool = False) -> Sequence[str]:
        """To be run in the session's directory. Raises ``Unresumable``."""
        raise Unresumable(f"No command is known that resumes a session of {self.title}.")

    def resume_line(self, session_id: str, directory: str | None) -> str | None:
        """For a shell."""
        try:
            return shell_line(self.resume_command(session_id), directory)
        except Unresumable:
            return None

    def session_files(self) -> SessionFiles:
        """For one save, restore or export."""
        return SessionFiles(self)
