"""Bringing the index up to date, saying how fresh it is, and pruning it."""

import math
import time
from collections.abc import Iterator
from dataclasses import replace

from watchd.discovery.registry import ProviderRegistry, SessionRef
from watchd.errors import InvalidArgument
from watchd.index import pruning, stats
from watchd.index.budget import Budget
from watchd.index.index import Index
from watchd.index.query.filters import Filters
from watchd.index.query.present import Presenter
from watchd.index.query.queries import Substring, validate_query
from watchd.index.query.snapshot import IndexSnapshot, Json
from watchd.index.semantic.tables import EmbeddingBacklog
from watchd.index.storage.schema import Document
from watchd.model import format_time
from watchd.providers.base import Provider
from watchd.service.bookmarks.followers import Followers
from watchd.service.bookmarks.lookup import Library
from watchd.service.context import Context
from watchd.service.filters import EVERYWHERE, SessionFilter

_SESSIONS_SHOWN = 100
_EMBEDDING_SECONDS = 30.0  # Only --embed waits for a backlog that may take hours.


class IndexMaintenance:
    def __init__(
        self, desk: Index, roster: ProviderRegistry, library: Library, followers: Followers
    ) -> None:
        self._followers = followers
        self._desk = desk
        self._files = desk.indexer.database
        self._embedding = desk.indexer.embedding
        self._roster = roster
        self._library = library

    async def sync(
        self, context: Context, force: bool = False, embed: bool = False, no_embed: bool = False
    ) -> Json:
        if self._roster.config_error:
            raise self._roster.config_error
        began = time.monotonic()
        if force:
            await self._desk.write(lambda: stats.mark_for_rereading(self._files))
        if embed or no_embed:
            await self._desk.write(self._embedding.turn_on if embed else self._embedding.turn_off)
        await self._desk.sync(context.places.providers, context.report)
        await self._followers.catch_up(context)

        async def report(left: EmbeddingBacklog) -> None:
            await context.report(left.as_progress())

        self._embedding.start(force=True)
        if embed:
            await self._embedding.wait(math.inf, report)
            if self._embedding.failure:
                raise self._embedding.failure
        else:
            await self._embedding.wait(_EMBEDDING_SECONDS)

        def ask(view: IndexSnapshot) -> Json:
            return stats.totals(view) | {"meaning": self._embedding.status(view.db)}

        totals = await self._desk.read(context.places.providers, ask)
        return totals | {"seconds": round(time.monotonic() - began, 3)}

    async def sources(self, context: Context) -> Json:
        if self._roster.config_error:
            raise self._roster.config_error
        keeper = self._desk.indexer

        def ask(view: IndexSnapshot) -> Json:
            state = {
                "path": str(self._files.path),
                "bytes": stats.bytes_on_disk(self._files),
                "complete": not view.incomplete,
                "checked_at": format_time(time.time() if keeper.failure else keeper.checked_at),
            }
            everywhere = context.places.with_absent().providers
            listed = [stats.of_provider(view, each) for each in everywhere]
            meaning = self._embedding.status(view.db)
            return {"sources": listed, "index": state, "meaning": meaning, **view.caveats}

        return await self._desk.read(context.places.providers, ask, memory=True)

    async def prune(
        self,
        context: Context,
        where: SessionFilter = EVERYWHERE,
        matching: str | None = None,
        remove: bool = False,
    ) -> Json:
        """Without ``remove``, only says what would go."""
        check_conditions(where, matching)
        query = None if matching is None else Substring(validate_query(matching, "text"))
        given = replace(where.filters(context), memory=query is not None)
        session = await where.named_session(context)
        await self._desk.sync(context.places.providers, context.report)

        def work() -> tuple[Json, list[Document]]:
            with self._files.write_lock(), self._files.writer() as db:
                view = IndexSnapshot(db, self._roster, Budget())
                with db.transaction():
                    chosen = pruning.select(view, _narrowed(given, view, session), query)
                    result = _account_of(Presenter(view, masks=True), chosen)
                    if remove:
                        pruning.remove(self._files, db, chosen)
                if remove:
                    self._embedding.kill()
                warnings = pruning.vacuum(self._files, db) if remove else []
                warnings += _copies_left(context.places.providers, chosen)
                warnings += view.faults.messages.values()
                result |= {"removed": remove, "warnings": warnings}
                return result, [each.document for each in chosen]

        result, sources = await self._desk.write(work)
        touched = {(x.provider, key) for x in sources for key in (x.name, x.parent_id)}
        result["warnings"] += await self._library.still_holding(touched)
        if sources and self._files.home.hub.exists():
            result["warnings"].append(
                "Events that were sent to the hub still hold this text. Prune with --hub too."
            )
        return result


def check_conditions(where: SessionFilter, matching: str | None) -> None:
    if where == EVERYWHERE and matching is None:
        raise InvalidArgument(
            "Nothing was removed, because no condition was given. "
            "Say what is to go with --before, --project, --provider, --session or --matching."
        )


def _narrowed(filters: Filters, view: IndexSnapshot, session: SessionRef | None) -> Filters:
    if session is None:
        return filters
    subagents = view.db.documents("parent_id = ?", session.id)
    return filters.narrowed_to([view.document_of(session), *subagents])


def _copies_left(providers: list[Provider], chosen: list[pruning.PruneSelection]) -> Iterator[str]:
    """Unlike an agent's transcripts, these lie in ccwatch's folder, where nobody expects them."""
    for provider in (each for each in providers if each.is_fetched):
        ids = (each.document.name for each in chosen if each.document.provider == provider.name)
        if paths := [path for each in ids for path in provider.files.get(each, ())]:
            others = f" and {len(paths) - 1:,} more beside it" * (len(paths) > 1)
            yield (
                f"Copies fetched from {provider.title}'s server still hold this text: "
                f"{paths[0]}{others}. To be rid of it, delete them, and first delete those "
                "sessions on the server or turn fetching off, or `ccwatch sync` brings them back."
            )


def _account_of(showing: Presenter, chosen: list[pruning.PruneSelection]) -> Json:
    return {
        "session_count": len(chosen),
        "entry_count": sum(each.count for each in chosen),
        "sessions": [
            showing.document(each.document) | {"entry_count": each.count}
            for each in chosen[:_SESSIONS_SHOWN]
        ],
    }
