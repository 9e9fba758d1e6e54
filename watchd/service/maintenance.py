"""Bringing the index up to date, saying how fresh it is, and pruning it."""

from collections.abc import Collection, Iterator

from watchd.api.maintenance import Prune, PruneResult, Sources, SourcesResult, Sync, SyncResult
from watchd.errors import InvalidArgument
from watchd.index.index import Index
from watchd.index.storage.schema import Document
from watchd.providers.base import Provider
from watchd.service.bookmarks.followers import Followers
from watchd.service.bookmarks.lookup import Library
from watchd.service.context import Context
from watchd.service.filters import filters_of


class IndexMaintenance:
    """Runs `sync`, `sources` and `prune`, and adds what concerns bookmarks and the hub."""

    def __init__(self, index: Index, library: Library, followers: Followers) -> None:
        self._index = index
        self._library = library
        self._followers = followers

    async def sync(self, context: Context, request: Sync) -> SyncResult:
        result = await self._index.sync(context.scope.providers, request, context.report)
        await self._followers.catch_up(context)
        return result

    async def sources(self, context: Context, request: Sources) -> SourcesResult:
        scope = context.scope
        return await self._index.sources(scope.providers, scope.with_absent().providers)

    async def prune(self, context: Context, request: Prune) -> PruneResult:
        check_conditions(request.is_narrowed, request.matching)
        providers, filters = context.scope.providers, await filters_of(context, request)
        result, documents = await self._index.prune(providers, request, filters, context.report)
        touched = {(x.provider, key) for x in documents for key in (x.name, x.parent_id)}
        result["warnings"] += _copies_left(providers, documents)
        result["warnings"] += await self._library.still_holding(touched)
        if documents and self._library.home.hub.exists():
            result["warnings"].append(
                "Events that were sent to the hub still hold this text. Prune with --hub too."
            )
        return result


def check_conditions(is_narrowed: bool, matching: str | None) -> None:
    if not is_narrowed and matching is None:
        raise InvalidArgument(
            "Nothing was removed, because no condition was given. "
            "Say what is to go with --before, --project, --provider, --session or --matching."
        )


def _copies_left(providers: list[Provider], pruned: Collection[Document]) -> Iterator[str]:
    """Unlike an agent's transcripts, these lie in ccwatch's folder, where nobody expects them."""
    for provider in (each for each in providers if each.is_fetched):
        ids = (each.name for each in pruned if each.provider == provider.name)
        if paths := [path for each in ids for path in provider.files.get(each, ())]:
            others = f" and {len(paths) - 1:,} more beside it" if len(paths) > 1 else ""
            yield (
                f"Copies fetched from {provider.title}'s server still hold this text: "
                f"{paths[0]}{others}. To be rid of it, delete them, and first delete those "
                "sessions on the server or turn fetching off, or `ccwatch sync` brings them back."
            )
