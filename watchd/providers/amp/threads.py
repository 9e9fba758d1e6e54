"""A thread's document as a list of settled messages."""

import errno
import os
import re
import time
from collections.abc import Callable, Iterator
from typing import NamedTuple
from urllib.parse import unquote
from zlib import crc32

from watchd.model import Details, GapReason
from watchd.providers.kit.decoding import dig, text_of
from watchd.providers.kit.readers.snapshots import Item, Snapshot
from watchd.tail.marks import Gap
from watchd.tail.records import object_in, scrub
from watchd.util.stat_key import settled_key
from watchd.util.times import parse_milliseconds
from watchd.util.wire import Json

THREAD_ID = re.compile(r"T-[A-Za-z0-9_-]{1,100}")
_STOPPED_RUNS = ("cancelled", "rejected-by-user")
_WORKING = ("streaming", "tool_use", "running_tools", "awaiting_approval")
_WRITING_SECONDS = 10.0  # A document that stays cut short for longer is damaged.


class Post(NamedTuple):
    """One of a thread's messages."""

    id: str
    at: float | None
    role: str
    text: str
    blocks: list[Json]
    fields: Json

    def of_type(self, kind: str) -> list[Json]:
        return [block for block in self.blocks if block.get("type") == kind]

    @property
    def stops_run(self) -> bool:
        return any(dig(each, "run", "status") in _STOPPED_RUNS for each in self.blocks)

    @property
    def is_results(self) -> bool:
        return self.role == "user" and bool(self.of_type("tool_result"))


class ThreadSource:
    """A source for ``SnapshotReader``. It parses the document again only if that has changed."""

    def __init__(self, locate: Callable[[], str]) -> None:
        self._locate = locate
        self._last: tuple[object, Snapshot[Post]] | None = None
        self.details = Details()

    def __call__(self) -> Snapshot[Post]:
        path = self._locate()
        try:
            with open(path, "rb") as file:
                status = os.fstat(file.fileno())
                version = path, settled_key(status)
                if self._last and self._last[0] == version:
                    return self._last[1]
                data = file.read()
        except (FileNotFoundError, NotADirectoryError):
            raise Gap(GapReason.DELETED) from None
        if (thread := thread_in(data)) is None:
            could_be_a_start = data.lstrip()[:1] in (b"", b"{")
            if could_be_a_start and time.time() - status.st_mtime < _WRITING_SECONDS:
                return Snapshot((), status.st_mtime, frozenset([path]), half_written=True)
            raise OSError(errno.EIO, "it is no whole thread of Amp's", path)
        self.details = _details_of(thread)
        snapshot = Snapshot(list(_items_of(thread)), status.st_mtime, frozenset([path]))
        if version[1]:
            self._last = version, snapshot
        return snapshot


def thread_in(data: bytes) -> Json | None:
    thread = object_in(data)
    has_id = THREAD_ID.fullmatch(text_of(dig(thread, "id")))
    return thread if thread and has_id and isinstance(thread.get("messages"), list) else None


def is_at_work(thread: Json) -> bool:
    return dig(thread, "meta", "lastKnownAgentState", "state") in _WORKING


def _items_of(thread: Json) -> Iterator[Item[Post]]:
    at, posts = parse_milliseconds(thread.get("created")), []
    for index, fields in enumerate(thread["messages"]):
        posts.append(post := _parse_post(index, fields, at) if isinstance(fields, dict) else None)
        at = post.at if post else at
    for index, post in enumerate(posts[: _count_settled(posts, thread)]):
        yield Item(post.id if post else str(index), post)


def _count_settled(posts: list[Post | None], thread: Json) -> int:
    """A reply changes while it streams, and results change until the next message follows."""
    count = len(posts)
    while count and (post := posts[count - 1]) and post.role not in ("user", "assistant"):
        count -= 1
    if count and (last := posts[count - 1]):
        if last.role == "assistant" and dig(last.fields, "state", "type") == "streaming":
            return count - 1
        results = []
        while count and (post := posts[count - 1]) and post.is_results:
            results.append(post)
            count -= 1
        if results and (is_at_work(thread) or not any(each.stops_run for each in results)):
            return count
    return len(posts)


def _parse_post(index: int, fields: Json, earlier: float | None) -> Post:
    content = fields.get("content")
    listed = content if isinstance(content, list) else [{"type": "text", "text": content}]
    blocks = [block for block in listed if isinstance(block, dict)]
    text = text_of([x for x in blocks if x.get("type") == "text" and not x.get("hidden")])
    times = dig(fields, "meta", "sentAt"), dig(fields, "usage", "timestamp")
    starts = (block.get("startTime") for block in blocks)
    at = next(filter(None, map(parse_milliseconds, (*times, *starts))), earlier)
    role = text_of(fields.get("role"))
    # Only some copies of a thread have `messageId`, and an edited prompt keeps its place.
    key = f"{index}-{crc32(f'{role}:{text}'.encode()):08x}"
    return Post(key, at, role, text, blocks, fields)


def _details_of(thread: Json) -> Details:
    trees = dig(thread, "env", "initial", "trees")
    tree = trees[0] if isinstance(trees, list) and trees else None
    uri = text_of(dig(tree, "uri"))
    path = uri.removeprefix("file://") if uri.startswith("file://") else ""
    models = (text_of(dig(each, "usage", "model")) for each in reversed(thread["messages"]))
    return Details(
        title=text_of(thread.get("title")) or None,
        cwd=scrub(unquote(path[path.find("/") :])) if "/" in path else None,
        branch=text_of(dig(tree, "repository", "ref")).removeprefix("refs/heads/") or None,
        model=next(filter(None, models), None),
        version=text_of(dig(thread, "env", "initial", "platform", "clientVersion")) or None,
    )
