"""The fields of a Codex rollout line that matter here."""

from typing import Any

import msgspec
from msgspec import Raw, Struct, field

from watchd.providers.kit.decoding import dig, record_parser
from watchd.util.times import parse_time

#: A pattern for a thread's id.
UUID = r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"

#: In the oldest rollouts these stand alone, where later ones wrap them in a ``response_item``.
BARE_ITEMS = frozenset({"message", "reasoning", "function_call", "function_call_output"})
BOOKKEEPING = frozenset(
    "inter_agent_communication_metadata retained_context token_usage_record verified_answer "
    "world_state".split()
)
#: The namespace and name of the tool whose output, with no call before it, is a peer's message.
MESSAGE_TOOL = ("ccwatch", "peer_message")
_INTERNAL_SOURCES = ("guardian_review", "memory_consolidation")


class ThreadItem(Struct):
    """The ``item`` of an event. Its ``type`` says which fields it has."""

    type: Any = None
    id: Any = None
    content: Any = None
    text: Any = None
    phase: Any = None
    delivery: Any = None
    process_id: Any = None
    status: Any = None
    kind: Any = None
    tool: Any = None
    agent_thread_id: Any = None
    receiver_thread_ids: Any = None
    agents_states: Any = None
    client_id: Any = None
    agent_path: Any = None
    prompt: Any = None
    command: Any = None
    changes: Any = None
    server: Any = None
    error: Any = None
    review_output: Any = None
    target: Any = None


class Payload(Struct):
    """The ``payload`` of any line. Fields are untyped, since any version may change them."""

    type: Any = None
    # session_meta and turn_context
    id: Any = None
    timestamp: Any = None
    cwd: Any = None
    git: Any = None
    model: Any = None
    approval_policy: Any = None
    approvals_reviewer: Any = None
    cli_version: Any = None
    source: Any = None
    originator: Any = None
    thread_source: Any = None
    session_id: Any = None
    parent_thread_id: Any = None
    forked_from_id: Any = None
    history_base: Any = None
    subagent_history_start_ordinal: Any = None
    # event_msg
    turn_id: Any = None
    turn_attribution: Any = None
    started_at: Any = None
    item: ThreadItem | list[Raw] | str | float | bool | None = None
    message: Any = None
    phase: Any = None
    delivery: Any = None
    last_agent_message: Any = None
    error: Any = None
    codex_error_info: Any = None
    info: Any = None
    rate_limits: Any = None
    num_turns: Any = None
    new_thread_id: Any = None
    process_id: Any = None
    goal: Any = None
    success: Any = None
    changes: Any = None
    review_output: Any = None
    target: Any = None
    # response_item
    role: Any = None
    content: Any = None
    name: Any = None
    namespace: Any = None
    call_id: Any = None
    arguments: Any = None
    input: Any = None
    action: Any = None
    output: Any = None
    revised_prompt: Any = None
    provenance: Raw = field(default=Raw(), name="internal_chat_message_metadata_passthrough")


class RolloutLine(Struct):
    """One line of a rollout."""

    type: str = ""
    timestamp: Any = None
    ordinal: Any = None
    payload: Payload | None = None


class BareLine(RolloutLine):
    """A line with no envelope."""


_parse_envelope = record_parser(
    RolloutLine, essential=dict.fromkeys(("session_meta", "event_msg", "response_item"), "payload")
)
_parse_bare = msgspec.json.Decoder(Payload).decode


def parse(data: bytes) -> RolloutLine:
    record = _parse_envelope(data)
    if record.payload is None and record.type in BARE_ITEMS:
        return BareLine("response_item", payload=_parse_bare(data))
    if record.payload is None and not record.type and record.timestamp:
        return BareLine("session_meta", record.timestamp, payload=_parse_bare(data))
    return record


def time_of(record: RolloutLine) -> float | None:
    return parse_time(record.timestamp)


def is_peer_message(output: Payload) -> bool:
    return (output.namespace, output.name) == MESSAGE_TOOL and not output.call_id


def is_internal(meta: Payload) -> bool:
    """Whether Codex runs the thread for its own ends, such as a review or its memory."""
    kind = dig(meta.source, "subagent") or dig(meta.source, "internal")
    return bool(kind and not dig(kind, "thread_spawn")) or meta.thread_source in _INTERNAL_SOURCES


def parent_of(meta: Payload) -> object:
    spawner = dig(meta.source, "subagent", "thread_spawn", "parent_thread_id")
    is_child = is_internal(meta) or meta.thread_source == "subagent"
    root = meta.session_id if is_child and meta.session_id != meta.id else None
    return meta.parent_thread_id or spawner or root
