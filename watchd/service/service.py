"""The engine, whole. The daemon runs one, and so does a command that cannot reach the daemon."""

import time
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from inspect import Signature, signature
from pathlib import Path
from typing import Any, get_type_hints

import anyio
import msgspec
from anyio.abc import TaskGroup

from watchd.bookmarks.listing import BookmarkList
from watchd.discovery.registry import ProviderRegistry, SessionRef
from watchd.errors import InvalidArgument, NotFound, Unavailable, quoted
from watchd.hub.loader import LazyHub
from watchd.index.index import Index
from watchd.index.ingest.indexer import Indexer
from watchd.index.query.transcript import WHOLE, MessageRange
from watchd.model import Caller
from watchd.providers.kit.result_limits import kept_by
from watchd.service.activity import Activity
from watchd.service.anchors import Anchors
from watchd.service.bookmarks.followers import Followers
from watchd.service.bookmarks.lookup import Library
from watchd.service.bookmarks.restore import RestoreOperations
from watchd.service.bookmarks.saving import Bookmarks
from watchd.service.context import Context, Report, whoami
from watchd.service.filters import AS_USUAL, OutputOptions
from watchd.service.hub.targets import RemoteTargets
from watchd.service.live import Overview
from watchd.service.maintenance import IndexMaintenance
from watchd.service.outgoing import masked_call, wants_masking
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
from watchd.watch.scope import ProviderScope
from watchd.watch.sources.channel import Channels
from watchd.watch.subscriptions import Subscriptions
from watchd.watch.truncate import Json
from watchd.watch.work.own_waits import OwnWaits

Method = Callable[..., Awaitable[Json]]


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
            IndexMaintenance(desk, self._roster, library, self.followers),
        )
        remembered = RememberedWatches(self._state, watches, self.gate)
        self._anchors = Anchors(desk, anchor_store, remembered)
        methods: dict[str, Method] = {
            "arm": watches.arm,
            "wait": watches.wait,
            "watches": remembered.listed,
            "close_watch": remembered.close,
            "whoami": whoami,
            "send": Signals(channels, self.gate, tasks).send,
            "live": overview.live,
            "activity": activity.look,
            "tail": overview.tail,
            "set_wake": self.wakes.set,
            "wakes": self.wakes.listed,
            "cancel_wake": self.wakes.cancel,
            "keep": self.wakes.keep,
            "search": searches.search,
            "recall": searches.recall,
            "sessions": searches.sessions,
            "messages": self._messages,
            "sync": upkeep.sync,
            "sources": upkeep.sources,
            "prune": upkeep.prune,
            "new_anchor": self._anchors.new,
            "anchors": self._anchors.listed,
            "recover": self._anchors.recover,
            "reminder": self._anchors.reminder,
            "save_bookmark": bookmarks.save,
            "bookmarks": bookmarks.listed,
            "bookmark": bookmarks.shown,
            "delete_bookmarks": bookmarks.delete,
            "restore_bookmark": returns.restore,
            "export_bookmark": returns.export,
            "resumption": returns.resumption,
            "hub_leave": self._leave_hub,
        }
        self._desk, self._searches = desk, searches
        self._methods = _with_types(methods)

    async def known_places(self) -> ProviderScope:
        return (await self.own_context()).places

    async def own_context(self) -> Context:
        """For work that no caller asked for."""
        return await self.context(Caller(str(Path.home())))

    async def context(self, caller: Caller) -> Context:
        await self._library.settle()
        return await Context.of(caller, self._roster, self._state, self._sessions_called)

    async def _sessions_called(self, context: Context, name: str, search: bool) -> list[SessionRef]:
        found = await self._anchors.sessions_called(context, name, search)
        return found or await self._library.sessions_called(context, name, search)

    async def call(
        self, caller: Caller, name: str, report: Report | None = None, /, **params: Any
    ) -> Json:
        """Run a method with parameters as JSON gives them. specs/protocol.md lists the methods."""
        if params.pop("hub", False):
            name = f"hub_{name}"
        reveal = params.pop("reveal", False) is True
        if name.startswith("hub_") and name != "hub_leave":
            await self._add_hub_methods(joined=name != "hub_join")
        if name not in self._methods:
            raise Unavailable(f"This ccwatch has no method {quoted(name)}. Upgrade it.")
        method, types, form = self._methods[name]
        try:
            typed = {key: msgspec.convert(value, types[key]) for key, value in params.items()}
            form.bind(None, **typed)
        except (KeyError, TypeError, ValueError) as error:
            raise InvalidArgument(f"The request to {name} is malformed: {quoted(error)}.") from None
        context = await self.context(caller)
        context.report = report or context.report
        reveal = reveal or typed.get("manner", AS_USUAL).reveal
        context.masks = wants_masking(self.home, reveal=reveal)
        self.under_way[name] += 1
        try:
            with limit_results(kept_by(caller)):
                return await masked_call(name, context, lambda: method(context, **typed))
        except UnicodeEncodeError as error:  # What is read from transcripts is always whole.
            raise InvalidArgument(
                f"{quoted(error.object)} is not valid UTF-8. Convert it, and try again."
            ) from None
        finally:
            self.under_way[name] -= 1

    async def _add_hub_methods(self, *, joined: bool) -> None:
        hub = await (self.gate.open() if joined else self.gate.load())
        if "hub_join" not in self._methods:
            from watchd.service.hub.members import HubMembers
            from watchd.service.hub.reading import HubReading
            from watchd.service.hub.watches import HubWatches

            members, reading = (
                HubMembers(hub, self.gate, self._desk),
                HubReading(hub.pool, hub.listener),
            )
            own = members.join, members.status, members.sync
            shared = reading.live, reading.sessions, reading.messages, reading.search, reading.prune
            watching = HubWatches(hub.pool, self.watches, self._elsewhere)
            methods = (*own, *shared, watching.arm, watching.wait)
            self._methods |= _with_types({f"hub_{each.__name__}": each for each in methods})

    async def _leave_hub(self, context: Context, purge: bool = False) -> Json:
        return await self.gate.leave(purge=purge)

    async def _messages(
        self,
        context: Context,
        session: str,
        wanted: MessageRange = WHOLE,
        manner: OutputOptions = AS_USUAL,
    ) -> Json:
        """From the hub, for a session that is not here."""
        if (here := self._elsewhere.local_name(session)) is not None:
            try:
                return await self._searches.messages(context, here, wanted, manner)
            except NotFound as absence:
                session = (await self._elsewhere.instead_of(session, absence)).name
        await self._add_hub_methods(joined=True)
        return await self._methods["hub_messages"][0](context, session, wanted, manner)

    async def prune(self) -> None:
        await self._signal_store.prune(time.time())
        await self._state.prune(time.time())

    async def close(self) -> None:
        self.keeper.close()
        self.gate.close()
        await self._signal_store.database.close()
        await self._state.database.close()


def _with_types(methods: dict[str, Method]) -> dict[str, tuple[Method, Json, Signature]]:
    return {
        name: (each, get_type_hints(each, include_extras=True), signature(each))
        for name, each in methods.items()
    }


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
