"""Where Claude Code keeps its sessions."""

import os
import re
import time
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import partial

from watchd.providers.claude import calls, layout
from watchd.providers.claude.decoder import ClaudeDecoder
from watchd.providers.claude.export import ClaudeFiles, slug_of
from watchd.providers.claude.live.delivery import ClaudeDelivery
from watchd.providers.claude.live.liveness import ClaudeLiveness
from watchd.providers.claude.live.permissions import ClaudePermissions
from watchd.providers.claude.live.presence import SessionHolders
from watchd.providers.claude.live.registry import Registry
from watchd.providers.claude.live.teams import Teams
from watchd.providers.claude.reader import ClaudeReader
from watchd.providers.kit.file_provider import (
    FileIndexing,
    FileProvider,
    merge_listings,
    newest_write,
)
from watchd.providers.parts.resuming import Resuming
from watchd.providers.parts.waiting import Waiting
from watchd.providers.reading import Reader
from watchd.tail.catalog import Catalog
from watchd.tail.globs import globs_in

_LAYOUT = re.compile(r"(.+)/projects/[^/]+/(?:[^/]+/subagents/(?:[^/]+/){0,2})?([^/]+)\.jsonl")


class Claude(FileProvider):
    """The provider for Claude Code. A session is ``projects/PROJECT/ID.jsonl``."""

    name = "claude"
    title = "Claude Code"
    transcript_folders = ("projects",)
    depth = 1
    sandbox_setting = 'add "{folder}" to sandbox.filesystem.allowWrite in Claude Code\'s settings'
    decoder = ClaudeDecoder
    files_kind = ClaudeFiles

    def __init__(self, root: str, standalone_id: str | None = None) -> None:
        super().__init__(root, standalone_id)
        self._registry = Registry(os.path.join(root, "sessions"))
        # Listing every session's folder is slow, so it waits until a subagent is asked for.
        self._subagents = Catalog({os.path.join(root, "projects"): 5}, layout.subagent_id_of)
        self._wants_subagents = False
        teams = Teams(os.path.join(root, "teams"))
        self.holders = SessionHolders(self._registry, teams, self._catalog)
        self.liveness = ClaudeLiveness(self, self._registry, self.holders)
        self.delivery = ClaudeDelivery(self, self._registry)
        self.permissions = ClaudePermissions(self, self._registry)
        self.indexing = _ClaudeIndexing(self)
        self.waiting = _ClaudeWaiting(self)
        self.resuming = _ClaudeResuming(self)

    def _new_catalog(self) -> Catalog:
        return self._catalog_by(layout.session_id_of)

    @classmethod
    def owner_of(cls, path: str) -> tuple[str, str] | None:
        found = _LAYOUT.fullmatch(path)
        return (found[1], found[2]) if found else None

    @classmethod
    def standalone_id_of(cls, path: str) -> str | None:
        if not any(record.session_id for record in layout.head_of(path, 50)):
            return None
        return os.path.basename(path).partition(".jsonl")[0]

    def refresh(self, as_of: float, session_id: str | None = None) -> None:
        super().refresh(as_of)
        if session_id and session_id.startswith(layout.SUBAGENT) and not self.is_standalone:
            self._subagents.refresh(as_of)
            self._wants_subagents = True

    def reader(self, session_id: str) -> Reader:
        return ClaudeReader(ClaudeDecoder, partial(self.existing_parts, session_id))

    def refresh_all(self, as_of: float) -> None:
        self.refresh(as_of, layout.SUBAGENT)

    @property
    def files(self) -> Mapping[str, tuple[str, ...]]:
        if not self._wants_subagents:
            return super().files
        return merge_listings(super().files, self._subagents.files)

    @property
    def all_folders(self) -> frozenset[str]:
        return self._subagents.folders

    def folders_for(self, session_id: str) -> frozenset[str]:
        return self._subagents.folders if session_id.startswith(layout.SUBAGENT) else self.folders

    def sessions_affected_by(self, path: str) -> Collection[str] | None:
        return () if self.indexing.is_side_file(path) else super().sessions_affected_by(path)

    def ids_starting(self, prefix: str, as_of: float) -> list[str]:
        found = super().ids_starting(prefix := prefix.lower(), as_of)
        if not found and re.fullmatch("[0-9a-f]+", prefix):
            return super().ids_starting(layout.SUBAGENT + prefix, as_of)
        return found

    def ids_named(self, name: str, as_of: float) -> list[str]:
        named = (x for x in self._registry.listing(as_of).entries if x.name == name)
        # A name that only repeats its title is left to the index, since others may have that title.
        named = (x for x in named if not (x.title and self.details(x.session_id).title == name))
        if live := [x.session_id for x in named if x.is_alive and x.is_open]:
            return live
        self.refresh(as_of)
        return [key for key, own in super().files.items() if name in map(layout.given_name, own)]


class _ClaudeIndexing(FileIndexing):
    def side_files(self) -> dict[bytes, int]:
        self.provider.refresh_all(time.monotonic())
        return dict(layout.side_files_in(self.provider.all_folders))

    def is_side_file(self, path: str) -> bool:
        return os.path.dirname(path).endswith(layout.SIDE_FOLDER)

    def sessions_naming(self, side_files: Collection[bytes]) -> Iterable[str]:
        return layout.sessions_naming(side_files, self.provider.files)

    def memory_patterns(self, directory: str | None) -> Iterable[str]:
        if directory is None:
            return globs_in(
                self.provider.root, "CLAUDE.md", "memory/*.md", "projects/*/memory/*.md"
            )
        own = os.path.join(self.provider.root, "projects", slug_of(directory))
        names = "CLAUDE.md", "CLAUDE.local.md", ".claude/CLAUDE.md", "memory/*.md"
        return *globs_in(directory, *names), *globs_in(own, "memory/*.md")


class _ClaudeWaiting(Waiting[Claude]):
    def subagents_wrote_at(self, session_id: str, jobs: Collection[str]) -> float:
        return newest_write(layout.subagent_files(self.provider.files.get(session_id, ())))

    def subagent_ids(self, session_id: str, name: str, as_of: float) -> Iterable[str]:
        if "@" in name:
            return filter(None, [self.provider.holders.session_of_teammate(name, as_of)])
        if name != calls.ANY_SUBAGENT and not name.startswith(calls.WORKFLOW_RUN):
            return [name]
        folder = "subagents" if name == calls.ANY_SUBAGENT else name
        paths = layout.subagent_files(self.provider.files.get(session_id, ()))
        return filter(None, (layout.subagent_id_of(x) for x in paths if x.split("/")[-2] == folder))


class _ClaudeResuming(Resuming[Claude]):
    prompt_flag = "--"
    root_variable = "CLAUDE_CONFIG_DIR"

    def command(self, session_id: str, *, fork: bool = False) -> Sequence[str]:
        return "claude", "--resume", session_id, *(["--fork-session"] if fork else [])
