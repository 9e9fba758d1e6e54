"""What the rest of ccwatch knows of any agent."""

import os
import re
import time
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import ClassVar

from watchd.agents import Agent
from watchd.errors import Unavailable
from watchd.model import Caller, Condition, Details
from watchd.providers.delivery import Delivery
from watchd.providers.kit.export import SessionFiles
from watchd.providers.liveness import Liveness
from watchd.providers.reading import Reader, SizeAndTime, at_end
from watchd.tail.globs import globs_in

_NO_PROCESS = (
    "nothing of {title}'s says whether a process has a session. Use `turn_end`, or `--stalled`"
)
_NO_PROMPTS = "{title} does not record when it waits for a person. Use `--stalled`"


class Unresumable(Exception):
    """No command resumes the session. The message says why, and what to do instead."""


class Provider(ABC):
    """Finds and reads the sessions in one folder of one agent, its ``root``.

    That is all that a provider must do. Larger abilities are optional parts: ``liveness``,
    ``delivery`` and ``files_kind``. Their defaults do no harm, so a caller need not ask for them.

    ``as_of`` is a monotonic time: an answer reflects all that happened before it, and may come
    from a cache that is as new as that.
    """

    #: Its key in ``AGENTS``, and the agent's name as people write it.
    name: str
    title: str
    #: The folders in the root under which transcripts lie.
    transcript_folders: tuple[str, ...] = ("",)
    #: Those of them that hold too many other files to be watched as whole trees.
    crowded_folders: tuple[str, ...] = ()
    #: Each message says when it was written, so the time tells old ones from new.
    has_exact_times: bool = True
    #: Its messages' ids are made from their text, so an edit changes them.
    has_ids_from_text: ClassVar[bool] = False
    #: Globs for the notes that the agent loads into every session, such as AGENTS.md.
    memory_in_root: ClassVar[tuple[str, ...]] = ()
    memory_in_directory: ClassVar[tuple[str, ...]] = ()
    #: What it writes in place of the middle of a long text, in a file that abridges those.
    omission: ClassVar[re.Pattern[str] | None] = None
    #: The setting that lets this agent's sandboxed shell write to ``{folder}``.
    sandbox_setting: ClassVar[str] = ""
    #: What goes between the resume command and a prompt to begin with.
    prompt_flag: ClassVar[str] = ""
    #: The variable that has the resume command look in another root.
    root_variable: ClassVar[str] = ""
    #: How its sessions are saved, restored and moved.
    files_kind: ClassVar[type[SessionFiles]] = SessionFiles
    #: What is wrong with a settings file of the agent's that may say where its sessions lie.
    settings_error: str | None = None

    def __init__(self, root: str, standalone_id: str | None = None) -> None:
        """With ``standalone_id``, ``root`` is one session's file, which lies outside any root."""
        self.root = root
        self.is_standalone = standalone_id is not None
        #: It is a custom agent that the settings no longer describe. Waits that use it go on.
        self.is_retired = False
        #: The root holds what was fetched from a server, which is preferred to local files.
        self.is_fetched = False
        #: The root is in the library, which the index leaves alone.
        self.is_saved_copy = False
        self.liveness = Liveness(root)
        self.delivery = Delivery(self.title)

    # Discovery

    @property
    def place(self) -> str:
        """What a cursor must hold to find this provider again, if nothing else remembers it."""
        return f"file:{self.root}" if self.is_standalone else self.root

    @classmethod
    def roots_in_env(cls, caller: Caller, agent: Agent) -> Iterable[str]:
        """The roots that the caller's environment variables name."""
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
    def standalone_id_of(cls, path: str) -> str | None:
        """The session in a file that lies outside any root. None if it is not this agent's."""
        return None

    def session_at(self, path: str) -> str | None:
        owner = self.owner_of(path)
        return owner[1] if owner else None

    def sessions_affected_by(self, path: str) -> Collection[str] | None:
        """The sessions that a change to that file may touch; None for any. It does no I/O."""
        return set(filter(None, [self.session_at(path)]))

    def embedded_subagents(self, session_id: str) -> Collection[str]:
        """The subagents whose records are, or once were, in that session's own file.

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
        """The paths that change when that session appears or moves."""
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
        """The sessions with that name, if that is quick to tell. The index knows them all."""
        return []

    # Reading

    @abstractmethod
    def reader(self, session_id: str) -> Reader: ...

    @abstractmethod
    def extent(self, session_id: str) -> SizeAndTime: ...

    def text_readers(self, session_id: str) -> Iterator[Reader]:
        """For the index: a reader of all the session's text, then one of each shorter copy."""
        yield self.reader(session_id)

    def checksum(self, session_id: str, stretch: range, start: int) -> int:
        """Continue the CRC ``start`` over those bytes of a session whose extent is seekable."""
        return start

    @property
    def database_files(self) -> Sequence[str]:
        """The files that many sessions share, in which an edit can leave each extent as it was."""
        return ()

    def checksums(self) -> Mapping[str, int]:
        """One for each session in ``database_files``. It reads all of them."""
        return {}

    def side_files(self) -> dict[bytes, int]:
        """The path and change time of each file that holds a tool's output for a transcript."""
        return {}

    def sessions_naming(self, side_files: Collection[bytes]) -> Iterable[str]:
        """The sessions whose text includes one of those files. It may read many transcripts."""
        return ()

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
        """What files other than its transcript say of it. This overrides the transcript."""
        return Details()

    def names(self) -> Mapping[str, str]:
        """What the user has called sessions, where one file has that for all."""
        return {}

    def details(self, session_id: str) -> Details:
        """Empty if the session cannot be read."""
        return at_end(self.reader(session_id)).details

    def memory_patterns(self, directory: str | None) -> Iterable[str]:
        """Globs for the agent's memory files in a directory, or with None in its own folder."""
        if directory is None:
            return globs_in(self.root, *self.memory_in_root)
        return globs_in(directory, *self.memory_in_directory)

    # What can be waited for

    def unsupported(self, session_id: str) -> Mapping[Condition, str]:
        """The conditions that could never fire, each with why and what to use instead."""
        reasons = {}
        if not self.liveness.sees_prompts:
            reasons[Condition.BLOCKED] = _NO_PROMPTS.format(title=self.title)
        if not self.liveness.sees_exits:
            reasons[Condition.EXIT] = _NO_PROCESS.format(title=self.title)
        return reasons

    def caveats(self, session_id: str, conditions: Collection[Condition]) -> Iterable[str]:
        """Warnings for whoever waits for those conditions."""
        return ()

    # Resuming and saving

    def resume_command(self, session_id: str, *, fork: bool = False) -> Sequence[str]:
        """The words to run in the session's directory."""
        raise Unresumable(f"No command is known that resumes a session of {self.title}.")

    def session_files(self) -> SessionFiles:
        """A new one for each save, restore or export, since it caches what it finds."""
        return self.files_kind(self)

    def copy_under(self, folder: str, paths: Iterable[str], session_id: str) -> "Provider":
        """A provider for ``paths``, which mirror the session's own below ``folder``."""
        copy = type(self)(folder + self.root, session_id if self.is_standalone else None)
        copy.refresh(time.monotonic(), session_id)
        return copy if session_id in copy.files else standalone_among(type(self), paths, session_id)


def standalone_among(kind: type[Provider], paths: Iterable[str], session_id: str) -> Provider:
    """A provider for the first of those saved files that has this agent's format."""
    for path in paths:
        if kind.standalone_id_of(path) is not None:
            copy = kind(path, session_id)
            copy.refresh(time.monotonic(), session_id)
            return copy
    raise Unavailable(
        f"The library has no readable transcript of session {session_id}. "
        "Save it again if the agent still has it, or delete the bookmark."
    )
