"""Keeping a text from a session that has not consented to get it.

The sender's own transcript has the text, in the call that sent it. So `search`, `show` or a wait on
the sender would give it to the receiver. Every result passes through here.
"""

import re
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import product
from typing import Any

from watchd.discovery.registry import SessionRef
from watchd.errors import WatchError
from watchd.messages.senders import Sender
from watchd.store.messages import MessageKind, MessageStatus, MessageStore, StoredMessage
from watchd.util.digest import digest

PLACEHOLDER = "[withheld message]"
#: The fields of results that hold a transcript's text.
_PROSE = frozenset(
    """
    command description excerpt last_message new old patch prompt snippet summary task text title
    """.split()
)
#: A failure is in its agent's words. Elsewhere a `message` is ccwatch's own advice.
_PROSE_OF_FAILURE = _PROSE | {"message"}
#: The reasons of the events that carry a question or its answer, which have their own checks.
_CONSENTED = "message", "answered"
#: A result may cut a text anywhere, so any run of this many of its words counts as part of it.
_RUN_WORDS = 4
#: A call's arguments are shown as JSON, so its escapes part words too.
_WORD = re.compile(r"\\[nrt]|(\w+|…)")
_CUT = "…"


class WithheldTexts:
    """The messages that are refused, held, or otherwise not delivered."""

    def __init__(self, store: MessageStore) -> None:
        self._store = store
        self._messages: list[StoredMessage] = []
        self._version: object = None

    async def all(self) -> list[StoredMessage]:
        # A command in a sandbox may be unable to open the store, and must still be able to wait.
        with suppress(WatchError):
            if (version := self._store.version()) is None or version != self._version:
                self._messages, self._version = await self._store.undelivered(), version
        return self._messages


async def keep_refused(
    store: MessageStore, sender: Sender, receiver: SessionRef, text: str
) -> None:
    """A refused text is stored only so that it can be recognised. No inbox lists it."""
    if sender.is_person:  # No transcript has it.
        return
    sender_id = sender.session_id or ""
    refused = StoredMessage(
        f"refused_{digest(sender_id, receiver.id, text).hex()}",
        MessageKind.REFUSED,
        sender_id,
        sender.description,
        receiver.provider.name,
        receiver.id,
        text,
        time.time(),
        status=MessageStatus.FAILED,
    )
    with suppress(WatchError):  # The refusal is the error that its sender needs.
        await store.add(refused)


def hide(value: Any, messages: Sequence[StoredMessage], *, applies: bool = True) -> Any:
    """A copy of a result, without the messages' texts in what it has of their senders."""
    if isinstance(value, list):
        return [hide(each, messages, applies=applies) for each in value]
    if not isinstance(value, dict):
        return value
    if value.get("reason") in _CONSENTED:
        return value
    about = value["session"] if isinstance(value.get("session"), dict) else value
    # A link goes by the session that has it: a subagent's title is in its parent's words.
    if "session_id" in about and about.keys() - {"task"} != {"session_id", "title"}:
        applies = any(_may_quote(about, message) for message in messages)
    # A third session's tool may have read the sender's transcript, and its output is no answer.
    applies = applies or value.get("role") == "tool"
    prose = _PROSE_OF_FAILURE if "kind" in value else _PROSE
    hidden = {
        key: (
            _without(each, (message.text for message in messages))
            if applies and key in prose and isinstance(each, str)
            else hide(each, messages, applies=applies)
        )
        for key, each in value.items()
    }
    if hidden.get("snippet") != value.get("snippet"):
        hidden["highlights"] = []
    return hidden


def _may_quote(session: dict[str, Any], message: StoredMessage) -> bool:
    """What other sessions say is left whole, even if a withheld text has the same words."""
    if session["session_id"] == message.receiver_id:
        return False
    is_subagent = str(session["session_id"]).startswith("agent-")
    return is_subagent or message.sender_id in ("", session["session_id"], session.get("parent_id"))


def _without(prose: str, texts: Iterable[str]) -> str:
    found = [each for each in _WORD.finditer(prose) if each[1]]
    words, hidden = tuple(each[1] for each in found), set[int]()
    for runs in map(_runs_in, texts):
        for start, length in product(range(len(words)), range(1, _RUN_WORDS + 1)):
            if (run := words[start : start + length]) in runs:
                hidden.update(i for i, word in enumerate(run, start) if word != _CUT)
    pieces: list[str] = []
    end = 0
    for index in sorted(hidden):
        if index - 1 not in hidden:
            pieces += prose[end : found[index].start()], PLACEHOLDER
        end = found[index].end()
    return "".join(pieces) + prose[end:]


@lru_cache(maxsize=32)
def _runs_in(text: str) -> frozenset[tuple[str, ...]]:
    """Where a result is cut, fewer of the text's first or last words may be left."""
    words = tuple(filter(None, _WORD.findall(text)))
    length = min(_RUN_WORDS, len(words))
    runs = {words[i : i + length] for i in range(len(words) - length + 1)}
    for count in range(1, length):
        runs |= {(*words[:count], _CUT), (_CUT, *words[-count:])}
    return frozenset(runs)
