"""The Python API: a client with a method for each command. docs/python.md shows it in use."""

import os
from collections.abc import Callable, Coroutine, Iterator, Set
from datetime import date, timedelta
from inspect import signature
from typing import Any, Generic, ParamSpec, overload

from watchd.api import anchors, bookmarks, history, live, messages, signals, wakes, watches
from watchd.api.admin import hub, maintenance
from watchd.api.questions import AnswerQuestion, AskWaiter
from watchd.api.request import Duration, R, Request, TimeLimit, time_limit
from watchd.api.waits import Arm, ArmResult, Wait, WaitResult
from watchd.api.workers import Attach, Run, Stop
from watchd.client.async_calls import AsyncBaseClient
from watchd.client.calls import BaseClient
from watchd.errors import CursorInvalid
from watchd.service.decoding import decode_request
from watchd.util.durations import parse_duration

P = ParamSpec("P")


class _Method(Generic[P, R]):
    """A method that has the arguments of a request class, makes the request, and calls it."""

    def __init__(self, make_request: Callable[P, Request[R]]) -> None:
        self._make_request = make_request

    @overload
    def __get__(self, client: BaseClient, owner: type) -> Callable[P, R]: ...

    @overload
    def __get__(
        self, client: AsyncBaseClient, owner: type
    ) -> Callable[P, Coroutine[Any, Any, R]]: ...

    def __get__(self, client: BaseClient | AsyncBaseClient, owner: type) -> Callable[P, object]:
        def method(*args: Any, **kwargs: Any) -> object:
            named = {name: _as_json(value) for name, value in kwargs.items()}
            request = self._make_request(*map(_as_json, args), **named)
            decode_request(request.operation, request.as_params())  # It names a wrong argument.
            return client.call(request)

        # For `help(client.arm)`.
        method.__doc__ = self._make_request.__doc__
        vars(method)["__signature__"] = signature(self._make_request)
        return method


def _as_json(value: object) -> Any:
    """Python's own paths, times and collections, as the shell would be given them."""
    if isinstance(value, os.PathLike):
        return os.path.abspath(value)  # A bare name might be taken for a title or a project.
    if isinstance(value, timedelta):
        return f"{value.total_seconds():f}s"
    if isinstance(value, date):
        return value.isoformat()
    if isinstance(value, list | tuple | Set | Iterator):
        return [_as_json(each) for each in value]
    return value


def _wait(
    cursor: str | ArmResult | WaitResult,
    timeout: Duration | timedelta | None = None,
    *,
    full: bool = False,
    reveal: bool = False,
) -> Wait:
    """Block until the watch has an event. ``cursor`` may be the whole result that holds one.

    ``timeout`` is seconds, or a text such as 1h30m. When it passes, the status is `waiting`.
    """
    if not isinstance(cursor, str):
        if "cursor" not in cursor:
            raise CursorInvalid("That result has no cursor to go on from. Arm a new watch.")
        cursor = cursor["cursor"]
    return Wait(cursor, full=full, reveal=reveal, **_limit(timeout))


def _ask(
    session: str,
    text: str,
    timeout: Duration | timedelta | None = None,
    *,
    key: str | None = None,
    wait: bool = True,
    full: bool = False,
    reveal: bool = False,
) -> messages.Ask:
    """Give a running session a message, and block until the work that took it is done.

    When ``timeout`` passes, or with ``wait=False``, the status is `waiting`, the message stays
    on its way, and the result's cursor waits for its answer. ``key`` makes a repeat harmless.
    """
    return messages.Ask(
        session, text, key=key, waits=wait, full=full, reveal=reveal, **_limit(timeout)
    )


def _ask_waiter(text: str, timeout: Duration | timedelta | None = None) -> AskWaiter:
    """Put a question to whoever is waiting on your session, and wait for the answer."""
    return AskWaiter(text, **_limit(timeout))


def _limit(timeout: Duration | timedelta | None) -> TimeLimit:
    return time_limit(None if timeout is None else parse_duration(_as_json(timeout), "timeout"))


class _Commands:
    arm = _Method(Arm)
    wait = _Method(_wait)
    wait_list = _Method(watches.WaitList)
    wait_close = _Method(watches.WaitClose)
    signal = _Method(signals.SendSignal)
    channels = _Method(signals.ListChannels)
    ask = _Method(_ask)
    inbox = _Method(messages.Inbox)
    message_read = _Method(messages.MessageRead)
    message_cancel = _Method(messages.MessageCancel)
    ask_waiter = _Method(_ask_waiter)
    answer = _Method(AnswerQuestion)
    wake_set = _Method(wakes.WakeSet)
    wake_list = _Method(wakes.WakeList)
    wake_cancel = _Method(wakes.WakeCancel)
    run = _Method(Run)
    stop = _Method(Stop)
    attach = _Method(Attach)
    ps = _Method(live.Ps)
    search = _Method(history.Search)
    recall = _Method(history.Recall)
    list = _Method(history.ListSessions)
    projects = _Method(history.ListProjects)
    show = _Method(history.Show)
    anchor_new = _Method(anchors.AnchorNew)
    anchor_list = _Method(anchors.AnchorList)
    recover = _Method(anchors.Recover)
    bookmark_save = _Method(bookmarks.BookmarkSave)
    bookmark_list = _Method(bookmarks.BookmarkList)
    bookmark_show = _Method(bookmarks.BookmarkShow)
    bookmark_tag = _Method(bookmarks.BookmarkTag)
    bookmark_restore = _Method(bookmarks.BookmarkRestore)
    bookmark_export = _Method(bookmarks.BookmarkExport)
    bookmark_delete = _Method(bookmarks.BookmarkDelete)
    bookmark_undelete = _Method(bookmarks.BookmarkUndelete)
    resume = _Method(bookmarks.Resume)
    sync = _Method(maintenance.Sync)
    sources = _Method(maintenance.Sources)
    prune = _Method(maintenance.Prune)
    hub_join = _Method(hub.HubJoin)
    hub_status = _Method(hub.HubStatus)
    hub_sync = _Method(hub.HubSync)
    hub_leave = _Method(hub.HubLeave)


class Client(_Commands, BaseClient):
    """Each method blocks, and raises a ``WatchError`` if it fails. Threads may share a client."""

    face = "program"


class AsyncClient(_Commands, AsyncBaseClient):
    """Each method is awaited. Calls may run at once, and cancelling one ends it."""


def connect() -> Client:
    """A client, to use in ``with``. Its first call starts the daemon, as any command does."""
    return Client()


def aconnect() -> AsyncClient:
    """The same for asyncio, to use in ``async with``."""
    return AsyncClient(Client())
