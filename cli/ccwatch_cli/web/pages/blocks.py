"""The Reader's messages as blocks. A run of tool calls is one block, as is any other message."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from ccwatch_cli.views.conversation import Call, Passage, kind_of, passages_of
from ccwatch_cli.views.failures import shown_text
from watchd.api.history import MessageInfo


class Entry(NamedTuple):
    """A message, a tool call or a tool's result."""

    kind: str
    sequence: int
    at: str | None
    text: str
    truncated: bool
    kept: bool
    is_error: bool
    call_id: str | None
    subagent_id: str | None
    sender: str | None

    @property
    def passages(self) -> list[Passage]:
        return passages_of(self.text)


@dataclass
class Step:
    """A call with its results, or tool text whose call is not on the page."""

    entry: Entry | None = None
    call: Call | None = None
    results: list[Entry] = field(default_factory=list)

    @property
    def has_failed(self) -> bool:
        return any(each.is_error for each in (self.entry, *self.results) if each)


class Block(NamedTuple):
    """It has ``steps`` only if it is a run of tool calls."""

    first: Entry
    rewound: bool
    steps: list[Step]
    sequences: set[int]


def blocks_of(
    messages: Sequence[MessageInfo], sought: dict[int, re.Pattern[str]], *, in_subagent: bool
) -> list[Block]:
    """``sought`` has, by sequence, the words that a message must show."""
    blocks: list[Block] = []
    calls: dict[str | None, tuple[Block, Step]] = {}
    for message in messages:
        entry, rewound = _entry_of(message, in_subagent), message.get("rewound", False)
        is_tool, is_call = message["role"] == "tool", message.get("is_call")
        if is_tool and not is_call and entry.call_id and entry.call_id in calls:
            block, step = calls[entry.call_id]
            step.results.append(entry)
        else:
            if not (is_tool and blocks and blocks[-1].steps and blocks[-1].rewound == rewound):
                blocks.append(Block(entry, rewound, [], set()))
            block = blocks[-1]
            if is_call:
                block.steps.append(Step(entry, Call.of(message, sought.get(entry.sequence))))
                calls[entry.call_id] = block, block.steps[-1]
            elif is_tool:
                block.steps.append(Step(results=[entry]))
        block.sequences.add(entry.sequence)
    return blocks


def _entry_of(message: MessageInfo, in_subagent: bool) -> Entry:
    return Entry(
        kind_of(message, in_subagent=in_subagent),
        message["sequence"],
        message["at"],
        shown_text(message),
        message.get("truncated", False),
        message.get("kept", False),
        message.get("is_error", False),
        message.get("call_id"),
        message.get("subagent_id"),
        message.get("sender"),
    )
