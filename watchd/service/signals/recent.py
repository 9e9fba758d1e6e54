"""The latest signals, on this machine's channels and on the hub's."""

from watchd.api import live as api
from watchd.errors import WatchError
from watchd.hub.loader import LazyHub
from watchd.service.context import Context
from watchd.service.labels import Labels
from watchd.store.signals import SignalStore
from watchd.util.times import format_time
from watchd.watch.overview.rows import shortened

SIGNALS_MISSING = "The hub is away, so signals on `hub:` channels are missing."


class SignalList:
    """The handler of `recent_signals`."""

    def __init__(self, store: SignalStore, hub: LazyHub, labels: Labels) -> None:
        self._store, self._hub, self._labels = store, hub, labels

    async def recent_signals(
        self, context: Context, request: api.RecentSignals
    ) -> api.RecentSignalsResult:
        result: api.RecentSignalsResult = {"signals": [], "labels": {}}
        signals = await self._of_this_machine(context, request.limit)
        if membership := self._hub.membership:
            try:
                hub = await self._hub.open()
                shared = await hub.briefly(hub.latest_signals(request.limit))
                signals += (_without_host(each, membership.host) for each in shared)
            except WatchError:
                result["incomplete"] = SIGNALS_MISSING
        signals.sort(key=lambda each: each["at"], reverse=True)
        result["signals"] = signals[: request.limit]
        senders = (each["from_session_id"] for each in signals if "from_session_id" in each)
        return result | {"labels": await self._labels.of(context, senders)}

    async def _of_this_machine(self, context: Context, limit: int) -> list[api.RecentSignal]:
        signals: list[api.RecentSignal] = []
        for channel, signal in await self._store.latest(limit):
            at = format_time(signal.at)
            signals.append({"signal_id": signal.id, "channel": channel, "at": at})
            if signal.body:
                signals[-1]["body"] = shortened(signal.body, masks=context.masks)
            if signal.sender:
                signals[-1]["from_session_id"] = signal.sender
        return signals


def _without_host(signal: api.RecentSignal, own_host: str) -> api.RecentSignal:
    """A sender on this machine is named as in a local signal."""
    if sender := signal.get("from_session_id"):
        signal["from_session_id"] = sender.removesuffix(f"@{own_host}")
    return signal
