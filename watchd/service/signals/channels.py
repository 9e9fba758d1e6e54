"""Listing channels."""

from collections import defaultdict

from watchd.api.signals import ChannelInfo, ChannelsResult, ChannelWaiter, LastSignal, ListChannels
from watchd.model import format_time
from watchd.service.context import Context
from watchd.store.signals import Signal
from watchd.watch.cursor import ChannelTarget
from watchd.watch.sources.channel import Channels
from watchd.watch.truncate import cut, masked_cut
from watchd.watch.work.own_waits import OwnWaits

_EXCERPT_BYTES = 200


class ChannelList:
    """The handler of `channels`."""

    def __init__(self, channels: Channels, own_waits: OwnWaits) -> None:
        self._channels, self._own_waits = channels, own_waits

    async def channels(self, context: Context, request: ListChannels) -> ChannelsResult:
        store, end = self._channels.store, request.offset + request.limit
        waiters = self._waiters()
        found: list[ChannelInfo] = [
            {"channel": name, "count": 0}
            for name in waiters
            if not (await store.read(name, 0, 1)).signals
        ]
        found += (
            {"channel": name, "count": count, "last_signal": _describe(last, masks=context.masks)}
            for name, count, last in await store.summaries(end + 1)
        )
        result: ChannelsResult = {"channels": found[request.offset : end]}
        if self._channels.sees_waiters:
            for each in result["channels"]:
                each["waiters"] = waiters.get(each["channel"], [])
        if len(found) > end:
            result["next_offset"] = end
        return result

    def _waiters(self) -> dict[str, list[ChannelWaiter]]:
        found = defaultdict(list)
        for wait in self._own_waits.under_way:
            waiter: ChannelWaiter = {"since": format_time(wait.since), "wake": wait.is_wake}
            if wait.session:
                waiter["session_id"] = wait.session.id
            for target in wait.watch.targets:
                if isinstance(target, ChannelTarget):
                    found[target.name].append(waiter)
        return found


def _describe(signal: Signal, *, masks: bool) -> LastSignal:
    excerpt = (masked_cut if masks else cut)(signal.body, _EXCERPT_BYTES)
    last: LastSignal = {"signal_id": signal.id, "at": format_time(signal.at), "excerpt": excerpt}
    if signal.sender:
        last["from_session_id"] = signal.sender
    return last
