"""Finds the sessions that the hub is behind on, and runs a sender for each."""

import time
from collections.abc import Sequence
from functools import partial

import anyio
from anyio.abc import TaskGroup

from watchd.discovery.changes import ChangeWatcher
from watchd.discovery.registry import SessionRef
from watchd.hub.db.listener import ASK_SECONDS, HEARTBEAT_SECONDS, HostQuestion, HostReply
from watchd.hub.db.pool import SLOW_SECONDS, Pool
from watchd.hub.local import LocalParts
from watchd.hub.payloads import ActiveState, SentEvent, SessionKey, Stall
from watchd.hub.pruning import inherit_tombstones
from watchd.hub.send import redaction
from watchd.hub.send.session_log import OwnTargets
from watchd.hub.send.session_sender import Delta, SentPosition, SessionSender, extent_of
from watchd.hub.send.unwritten import UnwrittenSender
from watchd.index.ingest.backlog import Hints
from watchd.index.storage.tombstones import Tombstones
from watchd.providers.base import Provider
from watchd.store.signals import KEEP_SECONDS
from watchd.tail.notify import Callback
from watchd.util.batching import Batcher
from watchd.util.log import log
from watchd.watch.overview.live import may_be_live, stall_of
from watchd.watch.scope import ProviderScope
from watchd.watch.state import QUIET_SECONDS

_KNOWN = """SELECT name, revision, target, status->>'work_targets', rested_at
            FROM sessions JOIN followings ON session = id
            WHERE host = %s AND target IS NOT NULL"""


class Publisher:
    """Sends events and statuses until it fails. The next one starts from what the hub has."""

    def __init__(self, pool: Pool, local: LocalParts, tasks: TaskGroup, on_write: Callback) -> None:
        #: Sends live events. All other writes wait while it is busy.
        self.live = Batcher(partial(pool.store, "publish"), tasks)
        #: Set once no status in the hub is left over from an earlier publisher.
        self.is_current = anyio.Event()
        self._old = Batcher(partial(pool.store, "publish"), tasks)
        self._pool, self._find_scope = pool, local.find_scope
        self._tasks, self._on_write = tasks, on_write
        self.subscriptions, self.membership = local.subscriptions, pool.membership
        self.tombstones = Tombstones(pool.home.index)
        self._unwritten = UnwrittenSender(pool)
        self._known: dict[str, SentPosition] = {}
        self._senders: dict[str, SessionSender] = {}
        #: Sessions that ended before the hub heard of them, the latest last.
        self._backlog: dict[str, SessionRef] = {}
        #: The extent at which each was found not to be shared.
        self._withheld: dict[str, str] = {}
        self._watchers: dict[Provider, ChangeWatcher] = {}
        self._tokens: dict[Provider, object] = {}
        self._hints = Hints(everything=True)
        self._hinted, self._loaded = anyio.Event(), anyio.Event()
        self._starting = anyio.Lock(fast_acquire=True)
        self._scanned_at = float("-inf")
        self._is_backfilling = False

    @property
    def unsent(self) -> int:
        return len(self._backlog)

    def hurry(self) -> None:
        self._hints.everything = True
        self._hinted.set()
        for sender in self._senders.values():
            sender.hurry()

    def has_sent_through(self, moment: float) -> bool:
        sent = all(each.progress.through >= moment for each in self._senders.values())
        return sent and self._scanned_at >= moment and not self._backlog

    async def run(self) -> None:
        rows = await self._pool.rows(_KNOWN, [self.membership.host], seconds=SLOW_SECONDS)
        self._known = {name: SentPosition.of(*rest) for name, *rest in rows}
        self._loaded.set()
        pruned_as_of = self.tombstones.version
        await self._scan()
        for sender in tuple(self._senders.values()):
            await sender.has_sent.wait()
        self.is_current.set()
        while True:
            # A process can open a session without a write, so it also looks now and then.
            with anyio.move_on_after(HEARTBEAT_SECONDS):
                await self._hinted.wait()
            if pruned_as_of != (pruned_as_of := self.tombstones.version):
                self.hurry()  # A status may quote what has just been pruned.
            await self._scan()

    async def answer(self, question: HostQuestion) -> HostReply | None:
        """None if the session cannot be sent in the time that the asker waits."""
        asked_at = time.time()
        with anyio.move_on_after(ASK_SECONDS):
            await self._loaded.wait()
            scope = await self._find_scope()
            find = partial(self._find, scope, question.session_id)
            session = await anyio.to_thread.run_sync(find)
            with anyio.CancelScope(shield=True):
                sender = session and await self._follow(session, scope)
            if not (session and sender):
                return HostReply(question.token, is_shared=False, asked_at=asked_at)
            await sender.flush()
            stall = None
            if found := await anyio.to_thread.run_sync(stall_of, session):
                state, quiet_for = found
                stall = Stall(ActiveState(SentEvent.of(state.event), state.cause), quiet_for)
            return HostReply(question.token, True, stall, asked_at)
        return None

    async def shares(self, session: SessionRef) -> bool | None:
        """Whether it is shared, and if so starts to send it. None if it has written too little."""
        await anyio.to_thread.run_sync(session.provider.refresh, time.monotonic(), session.id)
        if session.id not in session.provider.files:
            return None
        if await self._follow(session, await self._find_scope()):
            return True
        return False if (await anyio.to_thread.run_sync(redaction.origin_of, session)).cwd else None

    def may_name(self, session_id: str) -> bool:
        return not self.membership.only or session_id in self._senders

    def _find(self, scope: ProviderScope, session_id: str) -> SessionRef | None:
        position = self._known.get(session_id)
        if position and position.targets.events.provider in scope.registry.names:
            return scope.session_of(position.targets.events, time.monotonic())
        return scope.find(session_id, time.monotonic())

    async def _scan(self) -> None:
        scope = await self._find_scope()
        self._start_watchers(scope.providers)
        hints, self._hints, self._hinted = self._hints, Hints(), anyio.Event()
        began_at = time.monotonic()
        active, old = await anyio.to_thread.run_sync(self._find_unsent, scope, hints)
        for session in active:
            await self._follow(session, scope)
        await self._unwritten.update(scope)
        self._backlog |= {session.id: session for session in old}
        if self._backlog and not self._is_backfilling:
            self._is_backfilling = True
            self._tasks.start_soon(self._backfill, scope)
        if hints.everything:
            self._scanned_at = began_at

    def _start_watchers(self, providers: Sequence[Provider]) -> None:
        for retired in [each for each in self._watchers if each.is_retired]:
            self._watchers.pop(retired).end()
        for watcher in self._watchers.values():
            watcher.check_tops()  # An agent may have run for the first time.
        for provider in (each for each in providers if each not in self._watchers):
            on_hint = partial(self._on_hint, provider)
            notifier, peers = self.subscriptions.notifier, self._watchers.keys()
            self._watchers[provider] = ChangeWatcher(provider, notifier, on_hint, peers=peers)
            self._tasks.start_soon(self._watchers[provider].run)

    def _on_hint(self, provider: Provider, ids: set[str] | None) -> None:
        self._on_write()
        if ids is None or any(each not in self._senders for each in ids):
            self._hints.add(provider, ids)
            self._hinted.set()

    def _find_unsent(self, scope: ProviderScope, hints: Hints) -> tuple[list[SessionRef], ...]:
        """The sessions to send at once, and the old ones that can wait. Blocks."""
        as_of, now, due = time.monotonic(), time.time(), list[tuple[float, SessionRef]]()
        for name, own, ids in hints.by_agent(scope.providers, self._tokens):
            try:
                due += self._find_unsent_of(scope._replace(providers=own), name, ids, as_of)
            except Exception:  # One agent's fault must not hold up the others.
                log.exception("Cannot list the sessions of %s", name)
        due.sort(key=lambda pair: pair[0])
        held = [SessionRef(*each) for each in scope.ask(partial(self._newly_held, as_of))]
        active = {x: None for at, x in due if x.id in self._known or at > now - QUIET_SECONDS}
        active |= dict.fromkeys(held)
        # However long the daemon was away, somebody may be waiting for what ran meanwhile.
        oldest = min(now, self._pool.home.hub.stat().st_mtime) - KEEP_SECONDS
        return list(active), [x for at, x in due if x not in active and at > oldest]

    def _newly_held(self, as_of: float, provider: Provider) -> list[str]:
        live = provider.liveness.live_session_ids(as_of)
        ids = [x for x in live if x in provider.files and x not in self._senders]
        return [each for each in ids if may_be_live(provider.liveness.presence(each, as_of))]

    def _find_unsent_of(
        self, scope: ProviderScope, agent: str, ids: set[str] | None, as_of: float
    ) -> list[tuple[float, SessionRef]]:
        found: dict[str, SessionRef] = {}
        for provider in reversed(scope.providers):
            if ids is None:
                provider.refresh_all(as_of)
            else:
                provider.refresh_listing(as_of)
                ids = ids.union(*map(provider.embedded_subagents, ids))
            files = provider.files
            own = files if ids is None else filter(files.__contains__, ids)
            found |= {each: SessionRef(provider, each) for each in own}
        for name in tuple(self._known) if ids is None else filter(self._known.__contains__, ids):
            if self._known[name].targets.events.provider == agent:  # It may have been deleted.
                found.setdefault(name, SessionRef(scope.providers[0], name))
        return [
            (session.provider.written_at(name), session)
            for name, session in found.items()
            if self._is_behind(session)
        ]

    def _is_behind(self, session: SessionRef) -> bool:
        if session.id in self._senders:
            return False
        position = self._known.get(session.id)
        if position and position.targets.events.provider != session.provider.name:
            return False
        return extent_of(session) != self._withheld.get(session.id, position and position.rested_at)

    async def _backfill(self, scope: ProviderScope) -> None:
        while self._backlog:
            name, session = next(reversed(self._backlog.items()))
            await self.live.give_way()
            if sender := await self._follow(session, scope):
                await sender.flush()
            self._backlog.pop(name, None)
        self._is_backfilling = False

    async def _follow(self, session: SessionRef, scope: ProviderScope) -> SessionSender | None:
        async with self._starting:
            if session.id not in self._senders and (
                key := await anyio.to_thread.run_sync(self._key_of, session)
            ):
                start = SentPosition(None, OwnTargets(scope.target_of(session, b"")))
                position = self._known.get(session.id, start)
                sender = SessionSender(session, key, position, scope, self)
                for other in self._senders.values():
                    other.note_new_session()
                self._senders[session.id] = sender
                self._tasks.start_soon(self._run_sender, session, sender)
            return self._senders.get(session.id)

    def _key_of(self, session: SessionRef) -> SessionKey | None:
        name, extent, key = session.provider.name, "", None
        if session.id in self._known and session.id not in session.provider.files:
            return SessionKey(session.id, name)  # Its waiters are to hear that it is gone.
        try:
            if self._withheld.get(session.id) != (extent := extent_of(session)):
                origin = redaction.origin_of(session)
                key = redaction.session_key(self.membership, session.id, name, origin)
        except Exception:
            log.exception("Cannot describe a session of %s", name)
        if key is None:
            self._withheld[session.id] = extent
        else:
            self._withheld.pop(session.id, None)
        return key

    async def _run_sender(self, session: SessionRef, sender: SessionSender) -> None:
        await inherit_tombstones(self._pool, session.id)
        await sender.run()
        self._known[session.id] = sender.position
        del self._senders[session.id]
        self._hints.add(session.provider, {session.id})  # In case it was written to just now.
        self._hinted.set()

    async def send(self, delta: Delta) -> bool:
        is_old = not delta.is_ready or (delta.session.name in self._backlog and not delta.is_live)
        if is_old:
            await self.live.give_way()
        return await (self._old if is_old else self.live)(delta)
