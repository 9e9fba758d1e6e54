"""A conversation's steps, from whichever copy, as items. No I/O."""

import re
from collections import Counter
from enum import StrEnum
from typing import Any, NamedTuple

from watchd.providers.kit.mirrored.copies import Listing, damage_after, fingerprint
from watchd.providers.kit.readers.snapshots import Item

# The cut transcript keeps both ends of a long text, so only those may go into a key.
_END_CHARACTERS = 200
_MODEL = re.compile(r"`Model Selection` from .*? to (.+?)\.(?:\s|$)")


class StepKind(StrEnum):
    """What a step is, whichever copy it was read from."""

    PROMPT = "prompt"
    REPLY = "reply"
    OUTPUT = "output"
    #: The harness tells the model something, which may wake it.
    NOTICE = "notice"
    ERROR = "error"
    CHECKPOINT = "checkpoint"
    UNKNOWN = "unknown"


class AgentStep(NamedTuple):
    """One step of a conversation: the record that the decoder takes."""

    kind: StepKind
    number: int | None
    at: float | None
    text: str = ""
    #: Each tool's name and arguments.
    calls: tuple[tuple[str, Any], ...] = ()
    model: str = ""
    by_user: bool = True
    #: Tokens in and out.
    usage: tuple[int, int] = (0, 0)
    id: str = ""
    has_failed: bool = False


def prompt_step(number: int | None, at: float | None, content: str, *, by_user: bool) -> AgentStep:
    _, tag, request = content.partition("<USER_REQUEST>")
    text = request.rsplit("</USER_REQUEST>", 1)[0] if tag else content
    chosen = _MODEL.search(content.partition("<USER_SETTINGS_CHANGE>")[2])
    model = chosen[1] if chosen else ""
    return AgentStep(StepKind.PROMPT, number, at, text.strip(), model=model, by_user=by_user)


class StepList:
    """Makes items of steps. Those that only some copies have are provisional."""

    def __init__(self) -> None:
        self._items: list[Item[AgentStep]] = []
        self._seen: set[tuple[str, float | None, int]] = set()
        self._uses: Counter[str] = Counter()

    def add(self, step: AgentStep) -> None:
        ends = step.text[:_END_CHARACTERS] + step.text[-_END_CHARACTERS:]
        key = f"{step.number}-{step.kind}-{fingerprint(ends)}"
        if step.number is not None and (key, step.at, len(step.calls)) in self._seen:
            return  # It was written twice.
        self._seen.add((key, step.at, len(step.calls)))
        self._uses[key] += 1
        if (uses := self._uses[key]) > 1:  # Its number has come round again.
            key = f"{key}-{uses}"
        is_reply = step.kind is StepKind.REPLY and (step.text or step.calls)
        firm = is_reply or step.kind is StepKind.PROMPT
        self._items.append(Item(key, step._replace(id=key), provisional=not firm))

    def add_damage(self) -> None:
        self._items.append(damage_after(self._items))

    def listing(self) -> Listing[AgentStep]:
        opening = (item.record for item in self._items[:2] if item.record)
        return Listing(list(self._items), any(step.kind is StepKind.CHECKPOINT for step in opening))
