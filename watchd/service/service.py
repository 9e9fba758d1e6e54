"""The engine, whole. The daemon runs one, and so does a command that cannot reach the daemon."""

import time
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any, get_type_hints

import anyio
import msgspec
from anyio.abc import TaskGroup

from watchd.api import bookmarks as api
from watchd.api.anchors import AnchorList, AnchorNew, Recover, Reminder
from watchd.api.history import ListSessions, Recall, Search, Show
from watchd.api.hub import HubJoin, HubLeave, HubStatus, HubSync
from watchd.api.live import Ps, RecentActivity, Tail
from watchd.api.maintenance import Prune, Sources, Sync
from watchd.api.progress import Report
from watchd.api.request import R, Request
from watchd.api.signals import SendSignal
from watchd.api.waits import Arm, Wait
from watchd.api.wakes import Keep, WakeCancel, WakeList, WakeSet
from watchd.api.watches import WaitClose, WaitList, WhoAmI
from watchd.bookmarks.listing import BookmarkList
from watchd.discovery.registry import ProviderRegistry, SessionRef
from watchd.errors import InvalidArgument, NotFound, quoted
from watchd.hub.loader import LazyHub
from watchd.index.index import Index
from watchd.index.ingest.indexer import Indexer
from watchd.model import Caller
from watchd.providers.kit.result_limits import kept_by
from watchd.service.activity import Activity
from watchd.service.anchors import Anchors
from watchd.service.bookmarks.followers import Followers
from watchd.service.bookmarks.lookup import Library
from watchd.service.bookmarks.restore import RestoreOperations
from watchd.service.bookmarks.saving import Bookmarks
from watchd.service.context import Context, whoami
from watchd.service.decoding import check_limits
from watchd.service.hub.targets import RemoteTargets
from watchd.service.live import Overview
from watchd.service.maintenance import IndexMaintenance
from watchd.service.outgoing import call_masked, wants_masking
from watchd.service.remembered import RememberedWatches
from watchd.service.searches import Searches
from watchd.service.signals import Signals
from watchd.service.wakes import Wakes
from watchd.service.watches import Watches
from watchd.settings.paths import Home
from watchd.store.anchors import AnchorStore
from watchd.store.bookmarks import BookmarkStore
from watchd.store.signals import SignalStore
from watchd.store.state import StateStore
from watchd.store.wakes import WakeStore
from watchd.tail.notify import Notifier
from watchd.util.result_size import limit_results
from watchd.util.wire import Json
from watchd.watch.scope import ProviderScope
from watchd.watch.sources.channel import Channels
from watchd.watch.subscriptions import Subscriptions
from watchd.watch.work.own_waits import OwnWaits

Handler = Callable[..., Awaitable[Any]]


class Service:
    def __init__(self, home: Home, tasks: TaskGroup) -> None:
        self.home = home
        self.notifier = Notifier(tasks)
        #: How many calls of each method are under way.
        self.under_way: Counter[str] = Counter()
        self._roster = ProviderRegistry(home)
        self._state = StateStore(home)
        self._signal_store = SignalStore(home)
        channels = Channels(self._signal_store, self.notifier, tasks)
        feeds = Subscriptions(self.notifier, OwnWaits(self._state), tasks)
        self.keeper = Indexer(home, self.notifier, tasks)
        self.gate = LazyHub(home, feeds, self.keeper, self.known_places, tasks)
        self._elsewhere = RemoteTargets(self.gate)
        watches = self.watches = Watches(self._state, feeds, channels, self._elsewhere)
        overview = Overview(feeds)
        wake_store = WakeStore(self._state.database)
        activity = Activity(overview, watches, wake_store, self._signal_store)
        self.wakes = Wakes(home, wake_store, watches, self.context, tasks)
        desk, anchor_store = Index(self.keeper, self._roster), AnchorStore(self._state.database)
        register = BookmarkList(home, BookmarkStore(self._state.database))
        library = self._library = Library(home, register, desk)
        bookmarks, returns = Bookmarks(library), RestoreOperations(library)
        self.followers = Followers(library)
        self.keeper.after_round = self.followers.nudge
        searches, upkeep = (
            Searches(desk, anchor_store, library, overview),
            IndexMaintenance(desk, library, self.followers),
        )
        remembered = RememberedWatches(self._state, watches, self.gate)
        self._anchors = Anchors(desk, anchor_store, remembered)
        self._desk, self._searches = desk, searches
        self._handlers: dict[type[Request[object]], Handler] = {
            Arm: watches.arm,
            Wait: watches.wait,
            WaitList: remembered.wait_list,
            WaitClose: remembered.wait_close,
            WhoAmI: whoami,
            SendSignal: Signals(channels, self.gate, tasks).signal,
            Ps: overview.live,
            RecentActivity: activity.look,
            Tail: overview.tail,
            WakeSet: self.wakes.wake_set,
            WakeList: self.wakes.wake_list,
            WakeCancel: self.wakes.wake_cancel,
            Keep: self.wakes.keep,
            Search: searches.search,
            Recall: searches.recall,
            ListSessions: searches.list_sessions,
            Show: self._show,
            Sync: upkeep.sync,
            Sources: upkeep.sources,
            Prune: upkeep.prune,
            AnchorNew: self._anchors.anchor_new,
            AnchorList: self._anchors.anchor_list,
            Recover: self._anchors.recover,
            Reminder: self._anchors.reminder,
            api.BookmarkSave: bookmarks.bookmark_save,
            api.BookmarkList: bookmarks.bookmark_list,
            api.BookmarkShow: bookmarks.bookmark_show,
            api.BookmarkDelete: bookmarks.bookmark_delete,
            api.BookmarkRestore: returns.bookmark_restore,
            api.BookmarkExport: returns.bookmark_export,
            api.Resume: returns.resume,
            HubLeave: self._leave_hub,
        }
        self._hub_handlers: dict[type[Request[object]], Handler] = {}

    async def known_places(self) -> ProviderScope:
        return (await self.own_context()).places

    async def own_context(self) -> Context:
        """For work that no caller asked for."""
        return await self.context(Caller(str(Path.home())))

    async def context(self, caller: Caller) -> Context:
        await self._library.finish_interrupted_restore()
        return await Context.of(caller, self._roster, self._state, self._sessions_called)

    async def _sessions_called(self, context: Context, name: str, search: bool) -> list[SessionRef]:
        found = await self._anchors.sessions_called(context, name, search)
        return found or await self._library.sessions_called(context, name, search)

    async def call(self, caller: Caller, request: Request[R], report: Report | None = None) -> R:
        """Run one operation. ``report`` hears of its progress."""
        check_limits(request)
        if request.is_for_hub:
            handler = await self._hub_handler(request)
        else:
            handler = _adapt(self._handlers[type(request)])
        context = await self.context(caller)
        context.report = report or context.report
        context.masks = wants_masking(self.home, reveal=request.reveal)
        self.under_way[request.operation] += 1
        try:
            with limit_results(kept_by(caller)):
                result: R = await call_masked(handler, context, request)
                return result
        except UnicodeEncodeError as error:  # What is read from transcripts is always whole.
            raise InvalidArgument(
                f"{quoted(error.object)} is not valid UTF-8. Convert it, and try again."
            ) from None
        finally:
            self.under_way[request.operation] -= 1

    async def _hub_handler(self, request: Request[object]) -> Handler:
        hub = await (self.gate.load() if isinstance(request, HubJoin) else self.gate.open())
        if not self._hub_handlers:
            from watchd.service.hub.members import HubMembers
            from watchd.service.hub.reading import HubReading
            from watchd.service.hub.watches import HubWatches

            members = HubMembers(hub, self.gate, self._desk)
            reading = HubReading(hub.pool, hub.listener)
            watching = HubWatches(hub.pool, self.watches, self._elsewhere)
            self._hub_handlers = {
                HubJoin: members.hub_join,
                HubStatus: members.hub_status,
                HubSync: members.hub_sync,
                Ps: reading.ps,
                ListSessions: reading.list_sessions,
                Show: reading.show,
                Search: reading.search,
                Prune: reading.prune,
                Arm: watching.arm,
                Wait: watching.wait,
            }
        return _adapt(self._hub_handlers[type(request)])

    async def _leave_hub(self, context: Context, purge: bool = False) -> Json:
        return {**await self.gate.leave(purge=purge)}

    async def _show(self, context: Context, request: Show) -> Any:
        """From the hub, for a session that is not here."""
        if (here := self._elsewhere.local_name(name := request.session)) is not None:
            try:
                local = replace(request, session=here)
                return await _adapt(self._searches.show)(context, local)
            except NotFound as absence:
                name = (await self._elsewhere.instead_of(name, absence)).name
        return await (await self._hub_handler(request))(context, replace(request, session=name))

    async def prune(self) -> None:
        await self._signal_store.prune(time.time())
        await self._state.prune(time.time())

    async def close(self) -> None:
        self.keeper.close()
        self.gate.close()
        await self._signal_store.database.close()
        await self._state.database.close()


def _adapt(handler: Handler) -> Handler:
    """For the handlers that do not take a typed request yet."""
    types = _types_of(handler)
    if issubclass(types.get("request", object), Request):
        return handler

    async def call(context: Context, request: Request[object]) -> Any:
        given = request.as_params()
        for name in ("where", "manner", "wanted", "request"):
            if name in types:
                own = types[name].__struct_fields__
                given[name] = {key: value for key, value in given.items() if key in own}
        if isinstance(request, Tail):
            given.setdefault("until", [])
        if isinstance(request, Wait):
            given |= {"bounded": request.bounded, "paged": request.paged}
        if isinstance(request, HubJoin):
            given |= {"name": request.name, "only": request.only}
        typed = {
            k: msgspec.convert(v, types[k])
            for k, v in given.items()
            if k in types.keys() - {"context"}
        }
        return await handler(context, **typed)

    return call


def _types_of(handler: Handler) -> Json:
    return _hints(getattr(handler, "__func__", handler))


_hints = cache(get_type_hints)


@asynccontextmanager
async def open_service(home: Home) -> AsyncIterator[Service]:
    service = None
    try:
        async with anyio.create_task_group() as tasks:
            service = Service(home, tasks)
            yield service
            tasks.cancel_scope.cancel()
    finally:
        if service:
            await service.close()
