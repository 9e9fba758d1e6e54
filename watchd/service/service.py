"""Builds the engine's parts, and takes each request to its handler."""

import time
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import anyio
from anyio.abc import TaskGroup

from watchd.api.admin.hub import HubJoin, HubLeave, HubLeaveResult
from watchd.api.history import Show, ShowResult
from watchd.api.operations import OPERATIONS
from watchd.api.progress import Progress, Report
from watchd.api.request import R, Request
from watchd.discovery.registry import ProviderRegistry, SessionRef
from watchd.errors import InvalidArgument, NotFound, quoted
from watchd.hub.loader import LazyHub
from watchd.hub.local import LocalParts
from watchd.index.index import Index
from watchd.index.ingest.indexer import Indexer
from watchd.messages.questions import OpenQuestions
from watchd.messages.withheld import WithheldTexts
from watchd.model import Caller
from watchd.next_steps import shown_in
from watchd.providers.claude.live import mode_notes
from watchd.providers.kit.result_limits import kept_by
from watchd.service.anchors import Anchors
from watchd.service.bookmarks.followers import Followers
from watchd.service.bookmarks.lookup import Library
from watchd.service.bookmarks.restore import RestoreOperations
from watchd.service.bookmarks.saving import Bookmarks
from watchd.service.context import Context, whoami
from watchd.service.decoding import check_limits
from watchd.service.history import History
from watchd.service.labels import Labels
from watchd.service.live import Overview
from watchd.service.messages import Messages
from watchd.service.outgoing import call_masked, wants_masking, without_withheld
from watchd.service.questions import Questions
from watchd.service.signals.channels import ChannelList
from watchd.service.signals.recent import SignalList
from watchd.service.signals.sending import Signals
from watchd.service.supervision import Supervision
from watchd.service.waiting.arming import Arming
from watchd.service.waiting.remembered_watches import RememberedWatches
from watchd.service.waiting.remote_targets import RemoteTargets
from watchd.service.waiting.watch_list import WatchList
from watchd.service.waiting.watches import Watches
from watchd.service.wakes import Wakes
from watchd.service.workers import Workers
from watchd.settings.paths import Home
from watchd.store.anchors import AnchorStore
from watchd.store.bookmarks import BookmarkStore
from watchd.store.messages import MessageStore
from watchd.store.signals import SignalStore
from watchd.store.state import StateStore
from watchd.store.wakes import WakeStore
from watchd.tail.notify import Notifier
from watchd.util.result_size import limit_results
from watchd.watch.scope import ProviderScope
from watchd.watch.sources.channel import Channels
from watchd.watch.subscriptions import Subscriptions
from watchd.watch.work.own_waits import OwnWaits

#: Takes a context and one class of request, and returns that request's result.
Handler = Callable[[Context, Any], Awaitable[Any]]


def handlers_in(*groups: object) -> dict[str, Handler]:
    """By operation. A handler is a method that has its operation's name."""
    return {name: getattr(x, name) for x in groups for name in OPERATIONS if hasattr(x, name)}


class Service:
    """The whole engine for one home."""

    def __init__(self, home: Home, tasks: TaskGroup) -> None:
        self.home = home
        self.notifier = Notifier(tasks)
        #: How many calls of each operation are under way.
        self.under_way: Counter[str] = Counter()
        self._registry = ProviderRegistry(home)
        self._state, self._signal_store = StateStore(home), SignalStore(home)
        database = self._state.database
        wake_store, anchor_store = WakeStore(database), AnchorStore(database)
        message_store = MessageStore(database)

        channels = self.channels = Channels(self._signal_store, self.notifier, tasks)
        subscriptions = Subscriptions(self.notifier, OwnWaits(self._state), tasks)
        self.indexer = Indexer(home, self.notifier, tasks)
        self._index = Index(self.indexer, self._registry)
        self.hub = LazyHub(LocalParts(home, subscriptions, self.indexer, self.known_scope, tasks))
        self._remote = RemoteTargets(self.hub)
        self.library = Library(home, BookmarkStore(database), self._index)
        self.followers = Followers(self.library)
        self.indexer.after_round = self.followers.notify

        self.supervision = Supervision()
        open_questions = OpenQuestions(home, message_store, self.notifier, tasks)
        self._watches = Watches(self._state, subscriptions, channels, self._remote, open_questions)
        questions = Questions(self._state, open_questions, self._watches)
        self.arming = Arming(self._state, self._watches, channels, self._remote)
        self.wakes = Wakes(home, wake_store, self._watches, self.supervision, self.context, tasks)
        self.messages = Messages(
            home,
            message_store,
            self._watches,
            questions,
            subscriptions,
            self._remote,
            self.supervision,
            self.context,
            tasks,
        )
        remembered = RememberedWatches(self._state, self._watches)
        overview = Overview(subscriptions)
        labels = Labels(self.hub, overview.waits)
        watch_list = WatchList(self._state, self._watches, self.hub, labels)
        self._history = History(self._index, anchor_store, self.library, self.followers, overview)
        self._anchors = Anchors(self._index, anchor_store, watch_list)
        self._withheld = WithheldTexts(message_store)
        self.handlers = handlers_in(
            self.arming,
            self._watches,
            remembered,
            watch_list,
            questions,
            Signals(channels, self.hub, tasks),
            SignalList(self._signal_store, self.hub, labels),
            ChannelList(channels, subscriptions.own_waits, self.hub),
            self.wakes,
            self.messages,
            self.supervision,
            overview,
            self._history,
            self._anchors,
            Bookmarks(self.library),
            RestoreOperations(self.library),
            Workers(home, self.arming, self._watches, remembered, self.context),
        )
        self.handlers |= {"whoami": whoami, "show": self._show, "hub_leave": self._hub_leave}
        self._hub_handlers: dict[str, Handler] = {}

    async def known_scope(self) -> ProviderScope:
        return (await self.own_context()).scope

    async def own_context(self) -> Context:
        """For work that no caller asked for."""
        return await self.context(Caller(str(Path.home())))

    async def context(self, caller: Caller) -> Context:
        return await Context.of(caller, self._registry, self._state, self._sessions_called)

    async def _sessions_called(self, context: Context, name: str, search: bool) -> list[SessionRef]:
        found = await self._anchors.sessions_called(context, name, search)
        return found or await self.library.sessions_called(context, name, search)

    async def call(self, caller: Caller, request: Request[R], report: Report | None = None) -> R:
        """Run one operation. ``report`` hears of its progress."""
        check_limits(request)
        handlers = await self._open_hub(request) if request.is_for_hub else self.handlers
        context = await self.context(caller)
        tell = report or context.report

        async def report_allowed(progress: Progress) -> None:
            await tell(await without_withheld(context, self._withheld, progress))

        context.report = report_allowed
        context.masks = wants_masking(self.home, reveal=request.reveal)
        self.under_way[request.operation] += 1
        try:
            limits = limit_results(kept_by(caller), short_cursors=request.short_cursors)
            with limits, shown_in(caller.face):
                result: R = await call_masked(handlers[request.operation], context, request)
                return await without_withheld(context, self._withheld, result)
        except UnicodeEncodeError as error:  # What is read from transcripts is always whole.
            raise InvalidArgument(
                f"{quoted(error.object)} is not valid UTF-8. Convert it, and try again."
            ) from None
        finally:
            self.under_way[request.operation] -= 1

    async def _open_hub(self, request: Request[object]) -> dict[str, Handler]:
        """Returns its handlers. They need the `hub` extra, so they are imported only now."""
        hub = await (self.hub.load() if isinstance(request, HubJoin) else self.hub.open())
        if not self._hub_handlers:
            from watchd.service.hub.members import HubMembers
            from watchd.service.hub.reading import HubReading
            from watchd.service.hub.watches import HubWatches

            self._hub_handlers = handlers_in(
                HubMembers(hub, self._index),
                HubReading(hub.pool, hub.listener),
                HubWatches(hub, self._watches),
            )
        return self._hub_handlers

    async def _hub_leave(self, context: Context, request: HubLeave) -> HubLeaveResult:
        """Unlike the hub's other operations, this must work when the hub cannot be opened."""
        return await self.hub.leave(purge=request.purge)

    async def _show(self, context: Context, request: Show) -> ShowResult:
        """A session that is not here is read from the hub."""
        name = request.session
        if (here := self._remote.local_name(name) if "@" in name else name) is not None:
            try:
                return await self._history.show(context, replace(request, session=here))
            except NotFound as absence:
                name = (await self._remote.find(name, absence)).name
        show = (await self._open_hub(request))["show"]
        result: ShowResult = await show(context, replace(request, session=name))
        return result

    async def prune(self) -> None:
        await self._signal_store.prune(time.time())
        await self.wakes.keep_cursors()
        await self._state.prune(time.time())
        await anyio.to_thread.run_sync(mode_notes.prune, self.home)

    async def close(self) -> None:
        self.indexer.close()
        self.hub.close()
        await self._signal_store.database.close()
        await self._state.database.close()


@asynccontextmanager
async def open_service(home: Home) -> AsyncIterator[Service]:
    service = None
    try:
        async with anyio.create_task_group() as tasks:
            service = Service(home, tasks)
            await service.library.finish_interrupted_restore()
            yield service
            tasks.cancel_scope.cancel()
    finally:
        if service:
            await service.close()
