"""Listing channels."""

from collections import defaultdict

from watchd.api.signals import (
    LAST_SIGNAL_BYTES,
    ChannelInfo,
    ChannelsResult,
    ChannelWaiter,
    LastSignal,
    ListChannels,
)
from watchd.errors import WatchError
from watchd.hub.loader import LazyHub
from watchd.service.context import Context
from watchd.service.signals.recent import SIGNALS_MISSING
from watchd.store.signals import Signal
from watchd.util.times import format_time
from watchd.watch.cursor import HUB_PREFIX, ChannelTarget, HubTarget
from watchd.watch.sources.channel import Channels
from watchd.watch.truncate import cut, masked_cut
from watchd.watch.work.own_waits import OwnWaits


class ChannelList:
    """The handler of `channels`."""

    def __init__(self, channels: Channels, own_waits: OwnWaits, hub: LazyHub) -> None:
        self._channels, self._own_waits, self._hub = channels, own_waits, hub

    async def channels(self, context: Context, request: ListChannels) -> ChannelsResult:
        store, end = self._channels.store, request.offset + request.limit
        waiters, result = self._waiters(), ChannelsResult(channels=[])
        signalled: list[ChannelInfo] = [
            {"channel": name, "count": count, "last_signal": _describe(last, masks=context.masks)}
            for name, count, last in await store.summaries(end + 1)
        ]
        try:
            shared = await self._of_hub()
        except WatchError:
            shared, result["incomplete"] = [], SIGNALS_MISSING
        if shared:
            signalled = sorted(signalled + shared, key=_last_signalled_at, reverse=True)
        named = {each["channel"] for each in signalled}
        found: list[ChannelInfo] = [
            {"channel": name, "count": 0}
            for name in waiters
            if name not in named and not (await store.read(name, 0, 1)).signals
        ]
        found += signalled
        result["channels"] = found[request.offset : end]
        if self._channels.sees_waiters:
            for each in result["channels"]:
                each["waiters"] = waiters.get(each["channel"], [])
        if len(found) > end:
            result["next_offset"] = end
        return result

    async def _of_hub(self) -> list[ChannelInfo]:
        if not self._hub.membership:
            return []
        hub = await self._hub.open()
        return await hub.briefly(hub.channels())

    def _waiters(self) -> dict[str, list[ChannelWaiter]]:
        found = defaultdict(list)
        for wait in self._own_waits.under_way:
            waiter: ChannelWaiter = {"since": format_time(wait.since), "wake": wait.is_wake}
            if wait.session:
                waiter["session_id"] = wait.session.id
            for target in wait.watch.targets:
                is_shared = isinstance(target, HubTarget) and target.name.startswith(HUB_PREFIX)
                if is_shared or isinstance(target, ChannelTarget):
                    found[target.name].append(waiter)
        return found


def _last_signalled_at(channel: ChannelInfo) -> str:
    return channel["last_signal"]["at"]


def _describe(signal: Signal, *, masks: bool) -> LastSignal:
    excerpt = (masked_cut if masks else cut)(signal.body, LAST_SIGNAL_BYTES)
    last: LastSignal = {"signal_id": signal.id, "at": format_time(signal.at), "excerpt": excerpt}
    if signal.sender:
        last["from_session_id"] = signal.sender
    return last
