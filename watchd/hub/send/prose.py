"""Sends the local index's prose, so that a message has the same sequence everywhere."""

import json
import time
from collections.abc import Iterator
from hashlib import blake2b
from typing import Any, NamedTuple

import anyio
import msgspec
from msgspec import Struct

from watchd.discovery.registry import ProviderRegistry
from watchd.hub.db.lexemes import vector_of
from watchd.hub.db.pool import SLOW_SECONDS, Pool, RevisionConflict
from watchd.hub.local import LocalParts
from watchd.hub.membership import Membership
from watchd.hub.payloads import SentNotes, SessionKey
from watchd.hub.pruning import inherit_tombstones
from watchd.hub.send import redaction
from watchd.hub.send.progress import SendProgress
from watchd.hub.send.reclaiming import reclaim
from watchd.hub.send.upkeep import GiveWay
from watchd.index.budget import Budget
from watchd.index.query.reading.transcript import deleted_turns
from watchd.index.query.results import titled_as
from watchd.index.query.snapshot import IndexSnapshot
from watchd.index.storage.entries import identity_of
from watchd.index.storage.notes import Notes
from watchd.index.storage.schema import BETWEEN, TITLE_SEQUENCE, Document, Row
from watchd.index.storage.tombstones import Tombstones
from watchd.model import Details

_BATCH_CHARACTERS = 200_000
_BATCH_SESSIONS = 100
_SETTLE_SECONDS = 1.0
_FEW = 20  # Up to so many sessions have only just changed, and are not counted as unsent.
_SENT = """SELECT name, revision, through, digest FROM sessions JOIN histories ON session = id
           WHERE host = %s"""


class _Sent(NamedTuple):
    #: The session's revision in the index, once all of that has been sent.
    revision: int | None = None
    #: The last sequence sent, and a digest of all up to there.
    through: int = 0
    digest: str = ""


class _Part(Struct):
    session: SessionKey
    based_on: str
    restarts: bool
    revision: int | None
    through: int
    digest: str
    messages: list[dict[str, Any]]
    title: str | None
    given_name: str | None
    started_at: float | None
    updated_at: float | None
    details: dict[str, Any]


class ProseSender:
    """Sends messages until something fails. The next one starts from what the hub has."""

    def __init__(self, pool: Pool, local: LocalParts) -> None:
        #: How many sessions are still to be sent. It is 1 until they have been counted.
        self.unsent = 1
        self.progress = SendProgress()
        self._pool, self._indexer, self._find_scope = pool, local.indexer, local.find_scope
        self._membership = pool.membership
        self._sent: dict[str, _Sent] = {}
        self._changed, self._hurried = anyio.Event(), anyio.Event()

    def note_change(self) -> None:
        self._changed.set()

    def hurry(self) -> None:
        self._indexer.changes.note(None)  # Another process may have written to the index.
        self._changed.set()
        self._hurried.set()

    async def flush(self) -> None:
        asked_at = time.monotonic()
        self._changed.set()
        self._hurried.set()
        await self.progress.reach(asked_at)

    async def run(self, give_way: GiveWay) -> None:
        rows = await self._pool.rows(_SENT, [self._membership.host], seconds=SLOW_SECONDS)
        self._sent = {name: _Sent(*rest) for name, *rest in rows}
        tombstones, pruned_as_of = Tombstones(self._pool.home.index), None
        while True:
            self._changed, self._hurried, began_at = anyio.Event(), anyio.Event(), time.monotonic()
            scope = await self._find_scope()
            await self._indexer.catch_up(scope.providers).wait()
            is_whole = not (self._indexer.bulk or self._indexer.failure)
            if not self._indexer.failure:
                changed = self._indexer.changes.take()
                # Another process may have pruned, and workers write with no round.
                if pruned_as_of != (pruned_as_of := tombstones.version) or not is_whole:
                    changed = None
                await self._send(changed, scope.registry, give_way)
            if is_whole:
                self.unsent = 0
                self.progress.advance_to(began_at)
                await self._changed.wait()
            with anyio.move_on_after(_SETTLE_SECONDS):
                await self._hurried.wait()

    async def _send(
        self, only: set[str] | None, registry: ProviderRegistry, give_way: GiveWay
    ) -> None:
        batches = self._batches(only, registry)
        while batch := await self._indexer.in_thread(next, batches, None):
            await give_way()
            replaced = [part.session.name for part in batch if part.restarts and part.based_on]
            if replaced and await reclaim(self._pool, self._indexer, replaced):
                batches = self._batches(only, registry)
                continue
            for name in {part.session.name for part in batch} - self._sent.keys():
                await inherit_tombstones(self._pool, name)
            if not all(await self._pool.store("chronicle", batch, SLOW_SECONDS)):
                raise RevisionConflict
            self._sent |= {x.session.name: _Sent(x.revision, x.through, x.digest) for x in batch}

    def _batches(self, only: set[str] | None, registry: ProviderRegistry) -> Iterator[list[_Part]]:
        """Blocks. The latest sessions come first."""
        batch, size, due = list[_Part](), 0, self._due(only)
        for done, number in enumerate(due):
            self.unsent = len(due) - done if self.unsent or len(due) > _FEW else 0
            for part in self._parts_of(number, registry):
                batch.append(part)
                size += sum(len(message["text"]) for message in part.messages)
                # The hub confirms only a session's last part in a batch, so a batch has one.
                if size >= _BATCH_CHARACTERS or len(batch) >= _BATCH_SESSIONS or not part.revision:
                    yield batch
                    batch, size = [], 0
        if batch:
            yield batch

    def _due(self, only: set[str] | None) -> list[int]:
        among = "" if only is None else "AND name IN (SELECT value FROM json_each(?))"
        sql = f"""SELECT id, name, revision, messages, cwd, project, min(provider) FROM sources
                  WHERE NOT is_memory {among} GROUP BY name ORDER BY updated_at DESC"""
        values = () if only is None else (json.dumps(list(only)),)
        with self._indexer.database.reading() as db:
            return [
                number
                for number, name, revision, messages, cwd, project, _ in db.execute(sql, values)
                if (messages or name in self._sent)
                and revision != self._sent.get(name, _Sent()).revision
                and redaction.is_project_shared(self._membership, cwd, project)
            ]

    def _parts_of(self, number: int, registry: ProviderRegistry) -> Iterator[_Part]:
        with self._indexer.database.reading() as db:
            snapshot = IndexSnapshot(db, registry, Budget())
            if (document := snapshot.documents([number]).get(number)) is None:
                return
            rows = db.prose(f"{BETWEEN} ORDER BY key", *document.keys())
            # A worker's name can pass to another, so it is sent with the session's status.
            called = titled_as(document.given_name, snapshot, document, masks=True)
            details = _details_of(snapshot, document, called.get("task"))
        origin = Details(cwd=document.cwd, parent_id=document.parent_id)
        key = redaction.session_key(self._membership, document.name, document.provider, origin)
        if key is None:
            return
        heading = [_message(row) for row in rows[:1] if row.sequence == TITLE_SEQUENCE]
        rows, sent = rows[len(heading) :], self._sent.get(document.name, _Sent())
        digest = _Digest(self._membership)
        old = [row for row in rows if row.sequence <= sent.through]
        restarts = digest.after(old) != sent.digest  # Some were edited, kept or pruned since.
        if restarts and document.size < 0 and self._indexer.bulk:
            return  # What the hub has beyond these rows may only be unread yet.
        digest, rows = (_Digest(self._membership), rows) if restarts else (digest, rows[len(old) :])
        based_on, through = sent.digest, 0 if restarts else sent.through
        for some, is_last in _split(rows):
            through = some[-1].sequence if some else through
            yield _Part(
                key,
                based_on,
                restarts,
                document.revision if is_last else None,
                through,
                based_on := digest.after(some),
                [*heading, *map(_message, some)],
                redaction.redact_optional(called["title"]),
                redaction.redact_optional(document.given_name),
                document.started_at or document.written_at,
                document.updated_at or document.written_at,
                details,
            )
            restarts = False


class _Digest:
    """A running digest of what was sent. The text is not masked, so the digest has a secret key."""

    def __init__(self, membership: Membership) -> None:
        self._hash, self._is_empty = blake2b(digest_size=12, key=membership.salt.encode()), True

    def after(self, rows: list[Row]) -> str:
        for row in rows:
            self._hash.update(f"{row.sequence} {row.role} {row.kept:d}\0{row.text}\0".encode())
        self._is_empty = self._is_empty and not rows
        return "" if self._is_empty else self._hash.hexdigest()


def _split(rows: list[Row]) -> Iterator[tuple[list[Row], bool]]:
    """Cuts them into at least one batch, and says of each whether it is the last."""
    start = size = 0
    for index, row in enumerate(rows):
        if size >= _BATCH_CHARACTERS:
            yield rows[start:index], False
            start, size = index, 0
        size += len(row.text)
    yield rows[start:], True


def _message(row: Row) -> dict[str, Any]:
    words, overflow = vector_of(text := redaction.redact(row.text))
    is_title = row.sequence == TITLE_SEQUENCE
    identity = identity_of(text) if is_title else row.first_identity or row.identity
    fields = {"sequence": row.sequence, "role": row.role, "at": row.at, "identity": identity}
    fields |= {"kept": bool(row.kept), "ordinal": row.ordinal}
    return fields | {"words": words, "overflow": overflow, "text": text}


def _details_of(snapshot: IndexSnapshot, document: Document, task: str | None) -> dict[str, Any]:
    notes = Notes.unpack(document.notes)
    if session := snapshot.session_of(document):
        notes.rewound += deleted_turns(snapshot, document, session.provider)
    details = {
        "task": redaction.redact_optional(task),
        "branch": redaction.redact_optional(document.branch),
        "model": redaction.redact_optional(document.model),
        "input_tokens": document.input_tokens,
        "output_tokens": document.output_tokens,
        "transcript_gone": not document.is_present,
        "notes": msgspec.to_builtins(SentNotes.of(notes, redaction.redact)),
    }
    return {key: value for key, value in details.items() if value}
