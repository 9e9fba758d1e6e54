"""The one way out of the service. Every result, report and error is masked here.

Half a secret cannot be recognised, so code that cuts a text masks it first, if ``Context.masks``.
Such fields are named in the request's ``masked_earlier``.
"""

import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial

import anyio

from watchd.api.request import R, Request, T
from watchd.errors import WatchError
from watchd.masking import mask
from watchd.masking.fields import mask_fields
from watchd.messages import senders
from watchd.messages.withheld import WithheldTexts, hide
from watchd.service.context import Context
from watchd.settings.config import Settings
from watchd.settings.paths import Home
from watchd.store.messages import StoredMessage


def wants_masking(home: Home, *, reveal: bool) -> bool:
    with suppress(WatchError):  # Settings that cannot be read switch nothing off.
        return not reveal and Settings.load(home).mask_secrets
    return not reveal


async def call_masked(
    handler: Callable[[Context, Request[R]], Awaitable[R]], context: Context, request: Request[R]
) -> R:
    """What is in a hub was masked by the rules of its day, so it is masked again regardless."""
    if not (context.masks or request.is_for_hub):
        return await handler(context, request)
    skipped, report = request.masked_earlier, context.report
    context.report = lambda progress: report(mask_fields(progress, skipped))
    try:
        result = await handler(context, request)
    except WatchError as error:
        error.args, error.details = (mask(str(error)),), mask_fields(error.details)
        raise
    apply: Callable[[], R] = partial(mask_fields, result, skipped)
    return apply() if request.has_small_result else await anyio.to_thread.run_sync(apply)


async def without_withheld(context: Context, withheld: WithheldTexts, value: T) -> T:
    """A result or a report, without the texts of messages that the caller has not been given."""
    if not (messages := await withheld.all()):
        return value
    return await anyio.to_thread.run_sync(_hide_from_caller, context, messages, value)


def _hide_from_caller(context: Context, messages: list[StoredMessage], value: T) -> T:
    if hide(value, messages) == value:  # This is far quicker than telling who the caller is.
        return value
    reader = senders.identify(context.caller, context.scope, time.monotonic())
    claimed = context.resolver.caller_session()
    own_ids = {reader.session_id, claimed.id if claimed else None} - {None}
    may_be_anyone = not (own_ids or reader.is_person)
    hidden: T = hide(value, [x for x in messages if may_be_anyone or x.receiver_id in own_ids])
    return hidden
