"""Bringing the index up to date, saying what it has, and pruning it."""

from typing import Annotated, NotRequired, Required, TypedDict

from watchd.api.history import DocumentInfo, SessionFilter
from watchd.api.request import About, Caveats, LocalOrHub, Request, declare


class IndexCounts(TypedDict):
    """How much the index has, in all or of one agent's folder."""

    sessions: int
    messages: int
    memory_files: int
    transcripts_gone: int
    skipped_lines: int
    updated_at: str | None


class SemanticStatus(TypedDict, total=False):
    """Whether search by meaning is on, and how far embedding has come."""

    enabled: Required[bool]
    model: str
    passages: int
    messages_left: int
    seconds_left: int
    problem: str


class SyncResult(IndexCounts, Caveats):
    """The index, once it is up to date."""

    meaning: SemanticStatus
    seconds: float
    #: Added by the shell: how many sessions it copied from each agent's server.
    fetched: NotRequired[dict[str, int]]


@declare("sync", kw_only=True)
class Sync(Request[SyncResult]):
    """Bring the index up to date. It reports ``IndexProgress`` and ``EmbedProgress``."""

    is_long = True

    force: Annotated[bool, About("Read every transcript again.")] = False
    #: Turn on search by meaning, whose model must have been downloaded, and embed all prose.
    embed: bool = False
    no_embed: bool = False


class SourceInfo(IndexCounts):
    """An agent's folder, and what the index has of it."""

    provider: str
    root: str
    folders: list[str]
    exists: bool


class IndexInfo(TypedDict):
    """The index's file, and how fresh it is."""

    path: str
    bytes: int
    complete: bool
    checked_at: str | None


class SourcesResult(Caveats):
    """Every known folder, whether or not it is there."""

    sources: list[SourceInfo]
    index: IndexInfo
    meaning: SemanticStatus


@declare("sources")
class Sources(Request[SourcesResult]):
    """Show each agent's folder, and what the index has of it."""


class PrunedDocument(DocumentInfo):
    """A session or memory file, and how many of its entries go."""

    entry_count: int


class PruneResult(TypedDict):
    """What was removed, or would be. At most 100 sessions are listed."""

    session_count: int
    entry_count: int
    sessions: list[PrunedDocument]
    removed: bool
    warnings: list[str]


@declare("prune", kw_only=True)
class Prune(SessionFilter[PruneResult], LocalOrHub[PruneResult]):
    """Remove entries from the index for good. The agents' own transcripts stay as they are."""

    matching: Annotated[str | None, About("Only entries that hold this, in any case.")] = None
    remove: Annotated[bool, About("Without it, only say what would go.")] = False
