"""The index's public methods. Each says what must be up to date, and runs one query."""

import math
import time
from collections.abc import Awaitable, Callable, Collection, Sequence
from typing import TypeVar, TypeVarTuple

from watchd.api import history
from watchd.api.admin.maintenance import Prune, PruneResult, SourcesResult, Sync, SyncResult
from watchd.api.anchors import AnchorList, AnchorListResult, OwnWatches, RecoverResult
from watchd.api.progress import EmbedProgress, IndexProgress
from watchd.discovery.registry import ProviderRegistry, SessionRef
from watchd.index import pruning, stats
from watchd.index.access import IndexAccess, Needs
from watchd.index.ingest.indexer import Indexer
from watchd.index.query import anchors, lookup, recall, search
from watchd.index.query.filters import Filters, known_projects
from watchd.index.query.queries import Substring, validate_query
from watchd.index.query.reading import transcript
from watchd.index.query.results import Presenter, Viewer
from watchd.index.query.snapshot import IndexSnapshot
from watchd.index.storage.schema import Document
from watchd.providers.base import Provider
from watchd.store.anchors import Anchor
from watchd.util.projects import KnownProject, ProjectFilter

T = TypeVar("T")
Ts = TypeVarTuple("Ts")
Providers = Sequence[Provider]
ReportProgress = Callable[[IndexProgress | EmbedProgress], Awaitable[None]]

_EMBEDDING_SECONDS = 30.0  # Only `sync --embed` waits for a backlog that may take hours.


class Index:
    """Searches, reads and maintains the index. An answer has all that was written before it."""

    def __init__(self, indexer: Indexer, registry: ProviderRegistry) -> None:
        self.indexer, self._embedding, self._registry = indexer, indexer.embedding, registry
        self._access = IndexAccess(indexer, registry)

    async def search(
        self, viewer: Viewer, request: history.Search, filters: Filters, anchor: Anchor | None
    ) -> history.SearchResult:
        """``anchor`` is the saved one that the request names, if there is one."""
        memory, vectors = request.scope == "memory", request.mode == "hybrid"
        needs = Needs(viewer.providers, filters.session, memory, vectors)
        arguments = request, filters, anchor, self._embedding
        return await self._present(viewer, needs, search.search, *arguments)

    async def recall(
        self, viewer: Viewer, request: history.Recall, filters: Filters
    ) -> history.RecallResult:
        needs = Needs(viewer.providers, memory=True, vectors=True)
        return await self._present(viewer, needs, recall.recall, request, filters, self._embedding)

    async def sessions(
        self,
        viewer: Viewer,
        request: history.ListSessions,
        filters: Filters,
        saved: set[tuple[str, str]],
    ) -> history.ListResult:
        """``saved`` has the provider and id of each bookmarked session."""
        needs = Needs(viewer.providers)
        return await self._present(viewer, needs, transcript.sessions, request, filters, saved)

    async def projects(self, providers: Providers) -> list[KnownProject]:
        return await self._access.read(Needs(providers), lambda x: known_projects(x.db))

    async def messages(
        self, viewer: Viewer, request: history.Show, session: SessionRef
    ) -> history.ShowResult:
        needs = Needs(viewer.providers, session, is_whole=request.page_bytes is not None)
        return await self._present(viewer, needs, transcript.messages, request, session)

    async def anchors(
        self, viewer: Viewer, request: AnchorList, filters: Filters, saved: Sequence[Anchor]
    ) -> AnchorListResult:
        needs = Needs(viewer.providers)
        return await self._present(viewer, needs, anchors.list_anchors, request, filters, saved)

    async def recover(
        self,
        viewer: Viewer,
        session: SessionRef,
        topic: str | None,
        saved: Sequence[Anchor],
        watches: OwnWatches,
    ) -> RecoverResult:
        needs = Needs(viewer.providers, session, vectors=bool(topic))
        arguments = session, topic, saved, watches, self._embedding
        return await self._present(viewer, needs, anchors.recover, *arguments)

    async def find(self, providers: Providers, name: str | Anchor) -> list[SessionRef]:
        """The sessions with that id, start of an id, title or anchor."""

        def query(snapshot: IndexSnapshot) -> list[SessionRef]:
            if isinstance(name, str):
                found = lookup.documents_named(snapshot, name)
            else:
                found = anchors.documents_meant(snapshot, name.phrase)
            return list(filter(None, map(snapshot.session_of, found)))

        return await self._access.read(Needs(providers), query)

    async def latest(self, providers: Providers, project: ProjectFilter) -> SessionRef | None:
        return await self._access.read(Needs(providers), lambda x: lookup.latest_in(x, project))

    async def document(self, providers: Providers, session: SessionRef) -> Document | None:
        return await self._access.read(Needs(providers, session), lambda x: x.document_of(session))

    async def directories(self, providers: Providers) -> set[tuple[str | None, str | None]] | None:
        """Each session's directory and project. None while the index is incomplete."""
        return await self._access.read(Needs(providers), lookup.directories)

    async def catch_up(self, providers: Providers, report: ReportProgress) -> None:
        """Wait until everything is indexed, however long that takes."""
        await self._access.catch_up(providers, report)

    async def sync(self, providers: Providers, request: Sync, report: ReportProgress) -> SyncResult:
        self._check_settings()
        began, embedding = time.monotonic(), self._embedding
        if request.force:
            await self.indexer.write(self.indexer.mark_for_rereading)
        if request.embed or request.no_embed:
            await self.indexer.write(embedding.turn_on if request.embed else embedding.turn_off)
        await self.catch_up(providers, report)
        embedding.start(force=True)
        if request.embed:
            await embedding.wait(math.inf, report)
            if embedding.failure:
                raise embedding.failure
        else:
            await embedding.wait(_EMBEDDING_SECONDS)
        return await self._access.read(
            Needs(providers), lambda x: stats.totals(x, embedding, began)
        )

    async def sources(self, providers: Providers, listed: Providers) -> SourcesResult:
        """``listed`` also has the agents whose folders are absent."""
        self._check_settings()
        needs = Needs(providers, memory=True)
        return await self._access.read(needs, lambda x: stats.sources(x, self.indexer, listed))

    async def prune(
        self, providers: Providers, request: Prune, filters: Filters, report: ReportProgress
    ) -> tuple[PruneResult, Collection[Document]]:
        """Also returns every document that is touched, of which the result lists only some."""
        text = request.matching
        query = None if text is None else Substring(validate_query(text, "text"))
        await self.catch_up(providers, report)
        arguments = self._embedding, self._registry, filters, query, request.remove
        return await self.indexer.write(lambda: pruning.prune(*arguments))

    async def _present(
        self, viewer: Viewer, needs: Needs, query: Callable[[Presenter, *Ts], T], *args: *Ts
    ) -> T:
        self._check_settings()
        return await self._access.read(needs, lambda x: query(Presenter(x, viewer), *args))

    def _check_settings(self) -> None:
        """The settings say what is to be read and shown, so broken ones are an error."""
        if self._registry.config_error:
            raise self._registry.config_error
