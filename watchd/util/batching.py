"""Requests that arrive while one batch is under way share the next."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from typing import Generic, TypeVar

import anyio
from anyio.abc import TaskGroup

from watchd.errors import Unavailable, WatchError
from watchd.util.log import log

Request = TypeVar("Request")
Answer = TypeVar("Answer")

_BATCH_SIZE = 500


@dataclass(eq=False)
class _Pending(Generic[Request, Answer]):
    request: Request
    done: anyio.Event = field(default_factory=anyio.Event)
    answer: Answer = field(init=False)
    error: WatchError | None = None


class Batcher(Generic[Request, Answer]):
    """Called with one request, it returns that request's answer from ``work`` on a batch."""

    def __init__(
        self, work: Callable[[list[Request]], Awaitable[Sequence[Answer]]], tasks: TaskGroup
    ) -> None:
        self._work, self._tasks = work, tasks
        self._queue: list[_Pending[Request, Answer]] = []
        self._drained: anyio.Event | None = None

    async def __call__(self, request: Request) -> Answer:
        self._queue.append(pending := _Pending[Request, Answer](request))
        if self._drained is None:
            self._drained = anyio.Event()
            self._tasks.start_soon(self._drain, self._drained)
        await pending.done.wait()
        if pending.error:
            raise type(pending.error)(str(pending.error))
        return pending.answer

    async def give_way(self) -> None:
        if self._drained:
            await self._drained.wait()

    async def _drain(self, drained: anyio.Event) -> None:
        while batch := self._queue[:_BATCH_SIZE]:
            del self._queue[:_BATCH_SIZE]
            try:
                answers = await self._work([pending.request for pending in batch])
                for pending, answer in zip(batch, answers, strict=True):
                    pending.answer = answer
            except Exception as error:
                # The queued requests fail too, since they would only wait for the same error.
                batch, self._queue = batch + self._queue, []
                for pending in batch:
                    pending.error = as_watch_error(error)
            for pending in batch:
                pending.done.set()
        self._drained = None
        drained.set()


def result_or_error(work: Callable[[], Answer]) -> Answer | WatchError:
    """For one request's part of a batch, whose failure must not be that of the others."""
    try:
        return work()
    except Exception as error:
        return as_watch_error(error)


def as_watch_error(error: BaseException) -> WatchError:
    """A fault in background work must neither end the daemon nor go unreported."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    if isinstance(error, WatchError):
        return error
    log.error("Work in the background failed", exc_info=error)
    return Unavailable.of_fault(error)
