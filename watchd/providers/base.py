"""What the rest of ccwatch knows of any agent."""

import os
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import ClassVar

from watchd.agents import Agent
from watchd.model import Caller, Details
from watchd.providers.parts.delivery import Delivery
from watchd.providers.parts.files import SessionFiles
from watchd.providers.parts.indexing import Indexing
from watchd.providers.parts.liveness import Liveness
from watchd.providers.parts.permissions import Permissions
from watchd.providers.parts.resuming import Resuming
from watchd.providers.parts.waiting import Waiting
from watchd.providers.reading import Reader, SizeAndTime, at_end


class Provider(ABC):
    """Finds and reads the sessions in one folder of one agent, its ``root``.

    That is all that a provider must do. The rest is in optional parts: ``liveness``, ``delivery``,
    ``permissions``, ``waiting``, ``indexing``, ``resuming`` and ``session_files()``. Their defaults
    do no harm, so a caller need not ask whether a part is there.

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
    #: The paths in the root, outside those folders, whose change can concern any session.
    unwatched_paths: tuple[str, ...] = ()
    #: Each message says when it was written, so the time tells old ones from new.
    has_exact_times: bool = True
    #: The setting that lets this agent's sandboxed shell write to ``{folder}``.
    sandbox_setting: ClassVar[str] = ""
    #: How its sessions are saved, restored and moved.
    files_kind: ClassVar[type[SessionFiles["Provider"]]] = SessionFiles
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
        self.permissions = Permissions()
        self.waiting: Waiting[Provider] = Waiting(self)
        self.indexing: Indexing[Provider] = Indexing(self)
        self.resuming: Resuming[Provider] = Resuming(self)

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

    def sessions_found_in(self, path: str, as_of: float) -> Collection[str] | None:
        """The same, where ``sessions_affected_by`` gave None. This one may read the file."""
        return None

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

    def refresh_listing(self, as_of: float) -> None:
        """As ``refresh_all``, but it need not look for more sessions in files that it knows."""
        self.refresh_all(as_of)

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

    def written_at(self, session_id: str) -> float:
        """When the session's transcript last changed; 0 if it has none."""
        return self.extent(session_id).written_at

    def sidecar_details(self, session_id: str) -> Details:
        """What files other than its transcript say of it. This overrides the transcript."""
        return Details()

    def details(self, session_id: str) -> Details:
        """Empty if the session cannot be read."""
        return at_end(self.reader(session_id)).details

    def session_files(self) -> SessionFiles["Provider"]:
        """A new one for each save, restore or export, since it caches what it finds."""
        return self.files_kind(self)
