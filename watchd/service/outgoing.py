"""The one way out of the engine. Every result, report and error is masked here.

Half a secret cannot be recognised, so code that cuts a text masks it first, if ``Context.masks``.
"""

from collections.abc import Awaitable, Callable
from contextlib import suppress

import anyio

from watchd.errors import WatchError
from watchd.masking import mask
from watchd.masking.fields import mask_fields
from watchd.service.context import Context
from watchd.settings.config import Settings
from watchd.settings.paths import Home
from watchd.watch.truncate import Json

# What is long, and was masked as it was cut. A signal's body is exact for the wait that gets it.
_DONE = frozenset({"text", "snippet"})
_DONE_IN_WAITS = frozenset({"excerpt", "body"})
_WAITS = frozenset({"wait", "hub_wait", "tail"})
# Their results are small, and a thread would add to every wake.
_QUICK = _WAITS | {"arm", "hub_arm", "send", "whoami"}


def wants_masking(home: Home, *, reveal: bool) -> bool:
    with suppress(WatchError):  # Settings that cannot be read switch nothing off.
        return not reveal and Settings.load(home).mask_secrets
    return not reveal


async def masked_call(name: str, context: Context, run: Callable[[], Awaitable[Json]]) -> Json:
    """What is in a hub was masked by the rules of its day, so it is masked again regardless."""
    if not (context.masks or name.startswith("hub_")):
        return await run()
    exact = _DONE_IN_WAITS if name in _WAITS else _DONE
    report = context.report
    context.report = lambda progress: report(mask_fields(progress, exact))
    try:
        result = await run()
    except WatchError as error:
        error.args, error.details = (mask(str(error)),), mask_fields(error.details)
        raise
    if name in _QUICK:
        return dict(mask_fields(result, exact))
    return dict(await anyio.to_thread.run_sync(mask_fields, result, exact))
