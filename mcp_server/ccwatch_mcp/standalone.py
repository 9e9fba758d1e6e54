"""The tools inside the relay's own process, for when no daemon can be had."""

import os
from collections.abc import AsyncIterator, Iterator
from contextlib import ExitStack, contextmanager
from typing import BinaryIO

import anyio

from ccwatch_mcp.server import serve
from watchd.client.calls import BaseClient
from watchd.model import Caller
from watchd.service.service import Service
from watchd.settings.paths import Home
from watchd.util.wire import Json


@contextmanager
def serve_in_process(home: Home, caller: Json) -> Iterator[tuple[int, int]]:
    """The descriptors from which answers come and to which requests go."""
    requests_out, requests_in = os.pipe()
    answers_out, answers_in = os.pipe()
    with BaseClient(home) as client, ExitStack() as stack:
        engine = client.engine()
        ends = open(requests_out, "rb"), open(answers_in, "wb")  # noqa: SIM115
        asker = Caller.of(caller, os.getpid())
        serving = engine.portal.start_task_soon(_serve, engine.service, asker, *ends)
        stack.callback(serving.exception)  # Waits for it, once its pipes are closed.
        stack.callback(os.close, requests_in)
        stack.callback(os.close, answers_out)
        yield answers_out, requests_in


async def _serve(service: Service, caller: Caller, requests: BinaryIO, answers: BinaryIO) -> None:
    async def lines() -> AsyncIterator[bytes]:
        while line := await anyio.to_thread.run_sync(requests.readline):
            yield line

    def write(data: bytes) -> None:
        answers.write(data)
        answers.flush()

    with requests, answers:
        await serve(service, caller, lines(), lambda data: anyio.to_thread.run_sync(write, data))
