"""How far a sender has got, for those who wait until it has caught up."""

import anyio


class SendProgress:
    """A moment that only advances, and that callers can wait for."""

    def __init__(self) -> None:
        #: All that was written before then is in the hub, on the monotonic clock.
        self.through = float("-inf")
        self._advanced = anyio.Event()

    def advance_to(self, moment: float) -> None:
        self.through = moment
        self._advanced.set()
        self._advanced = anyio.Event()

    async def reach(self, moment: float) -> None:
        while self.through < moment:
            await self._advanced.wait()
