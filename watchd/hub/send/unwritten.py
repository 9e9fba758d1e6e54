"""Sends the live sessions that have no transcript yet. One of them may be blocked already.

They get no ``SessionSender``, because only a transcript says for good which project a session is
of, and so whether its words may be shared.
"""

import time
from functools import partial
from typing import Any

import anyio
from msgspec.structs import asdict, replace

from watchd.discovery.registry import SessionRef
from watchd.hub.db.pool import Pool, as_json
from watchd.hub.send import redaction
from watchd.providers.base import Provider
from watchd.system import processes
from watchd.watch.overview.live import with_reported_age
from watchd.watch.overview.rows import summary_row
from watchd.watch.scope import ProviderScope
from watchd.watch.shared_reader import ObserverCache

_STORE = "UPDATE hosts SET unwritten = %s::jsonb WHERE name = %s AND machine = %s"


class UnwrittenSender:
    """Replaces this machine's list in the hub whenever that has changed."""

    def __init__(self, pool: Pool) -> None:
        self._pool = pool
        self._sent: list[dict[str, Any]] | None = None

    async def update(self, scope: ProviderScope) -> None:
        found = await anyio.to_thread.run_sync(scope.ask, partial(self._rows_of, time.monotonic()))
        if (rows := [row for _, row in found]) != self._sent:
            own = self._pool.membership
            await self._pool.rows(_STORE, (as_json(rows), own.host, own.machine), urgent=True)
            self._sent = rows

    def _rows_of(self, as_of: float, provider: Provider) -> list[dict[str, Any] | None]:
        ids = (x for x in provider.liveness.live_session_ids(as_of) if x not in provider.files)
        return [self._row_of(SessionRef(provider, each), as_of) for each in sorted(ids)]

    def _row_of(self, session: SessionRef, as_of: float) -> dict[str, Any] | None:
        """None if it has ended, or is not shared."""
        observer = ObserverCache().look(session, as_of, ask_prompts=True)
        if not observer.presence.is_live or session.id in session.provider.files:
            return None
        process = processes.glimpse(pid) if (pid := observer.presence.pid) else None
        details = replace(observer.reader.details, cwd=process.cwd if process else None)
        membership = self._pool.membership
        key = redaction.session_key(membership, session.id, session.provider.name, details)
        if key is None:
            return None
        row, state = asdict(key), with_reported_age(observer.state)
        summary = summary_row(state, _shorten)
        named = {"name": redaction.redact(observer.name)} if observer.name else {}
        return {"session_id": row.pop("name"), **row, "state": state.summary, **summary, **named}


def _shorten(text: str, limit: int | None) -> str:
    limit = limit or redaction.MAX_CHARACTERS
    return redaction.redact(text, limit) + ("…" if len(text) > limit else "")
