"""What a person wants at a glance: live sessions with their turns, waits and signals."""

import time
from typing import Annotated

import anyio
from msgspec import Meta

from watchd.masking import mask
from watchd.model import format_time
from watchd.service.context import Context
from watchd.service.live import Overview
from watchd.service.watches import Watches, summarise
from watchd.store.signals import SignalStore
from watchd.store.wakes import WakeStatus, WakeStore
from watchd.util.wire import Json
from watchd.watch.overview.live import claimed_sessions
from watchd.watch.overview.timeline import Span, Timelines

_SIGNALS = 12
_TEXT_CHARACTERS = 300
_TEXTS = frozenset({"title", "excerpt", "last_message", "prompt", "body", "phrase"})


class Activity:
    def __init__(
        self,
        overview: Overview,
        watches: Watches,
        wakes: WakeStore,
        signals: SignalStore,
    ) -> None:
        self._overview = overview
        self._watches = watches
        self._wakes = wakes
        self._signals = signals
        self._timelines = Timelines()

    async def look(
        self, context: Context, seconds: Annotated[float, Meta(gt=0, le=7 * 86400)] = 3600
    ) -> Json:
        """``seconds`` is how far back turns go."""
        masks = context.masks
        live = (await self._overview.live(context))["sessions"]

        def with_turns() -> list[Json]:
            sessions = claimed_sessions(context.places.providers, context.as_of)
            spans = self._timelines.of(sessions, time.time() - seconds, context.as_of)
            turns = {
                (session.provider.name, session.id): [_shown(_turn(each), masks) for each in own]
                for session, own in spans.items()
            }
            return [
                _shown(row, masks) | {"turns": turns.get((row["provider"], row["session_id"]), [])}
                for row in live
            ]

        return {
            "sessions": await anyio.to_thread.run_sync(with_turns),
            "waits": [_shown(each, masks) for each in await self._waits()],
            "signals": [_shown(each, masks) for each in await self._recent_signals()],
        }

    async def _waits(self) -> list[Json]:
        """A wait in another process, such as a sandboxed shell's, leaves no trace to go by."""
        waits = [
            {**summarise(each.watch)}
            | {"session_id": each.session and each.session.id, "since": format_time(each.since)}
            for each in self._watches.own_waits.under_way
            if not each.is_wake
        ]
        for wake in await self._wakes.of_session(None):
            if wake.status == WakeStatus.PENDING and (
                watch := await self._watches.cursors.read(wake.cursor)
            ):
                own = {"session_id": wake.session_id, "since": format_time(wake.created_at)}
                waits.append({**summarise(watch)} | own | {"wake_id": wake.id})
        return waits

    async def _recent_signals(self) -> list[Json]:
        return [
            {
                "signal_id": signal.id,
                "channel": channel,
                "body": signal.body,
                "from_session_id": signal.sender,
                "at": format_time(signal.at),
            }
            for channel, signal in await self._signals.latest(_SIGNALS)
        ]


def _turn(span: Span) -> Json:
    return {
        "started_at": format_time(span.started_at),
        "ended_at": format_time(span.ended_at),
        "outcome": span.outcome,
        "prompt": span.prompt,
    }


def _shown(fields: Json, masks: bool) -> Json:
    def short(text: str) -> str:
        start = mask(text, 0, _TEXT_CHARACTERS) if masks else text[:_TEXT_CHARACTERS]
        return start + "…" * (len(text) > _TEXT_CHARACTERS)

    return {key: short(value) if key in _TEXTS else value for key, value in fields.items() if value}
