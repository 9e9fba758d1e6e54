"""Rows of either version as the same records, so that an upgrade keeps ids and positions.

A reply's items only grow at their end: its start, its texts and calls as far as they are settled,
and then one close, which holds the results.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from watchd import model
from watchd.model import (
    Aside,
    Compaction,
    Delegation,
    Job,
    JobKind,
    Prompt,
    ToolCall,
    ToolResult,
    Unknown,
    Usage,
)
from watchd.providers.kit.decoding import count_of, dig, text_of
from watchd.providers.kit.readers.snapshots import Item
from watchd.util.times import parse_milliseconds
from watchd.util.wire import Json

_SILENT_PARTS = ("reasoning", "step-start", "step-finish", "snapshot", "patch", "file", "retry")
_SILENT_ROWS = ("system", "shell", "skill")
_SUBAGENT_PREAMBLE = "You are a subagent spawned by another session.\n"
_REFUSALS = ("The user rejected permission", "The user dismissed this question")
_INTERRUPTIONS = ("Tool execution interrupted", "Interaction cancelled")


class MessageRow(NamedTuple):
    """One message, with its JSON parsed."""

    id: str
    #: The role, or the type of a 2.x row.
    kind: str
    at: float | None
    #: None if it cannot be read. So for each part.
    data: Json | None
    parts: Sequence[Json | None]
    #: 1.x wrote it, so no `idle` row will follow.
    is_old: bool


class Start(NamedTuple):
    """A reply has begun."""

    id: str
    at: float | None


class Close(NamedTuple):
    """A reply is over."""

    at: float | None
    is_old: bool
    #: A crash left it unfinished.
    abandoned: bool = False
    finish: object = None
    error: object = None
    results: Sequence[ToolResult] = ()
    #: The id of each call that came to its end, and whether it succeeded.
    finished_calls: Sequence[tuple[str, bool]] = ()
    usage: Usage | None = None
    has_calls: bool = False
    #: The user turned a call down, without saying what to do instead.
    declined: bool = False
    #: By id, the commands and subagents that its calls have left running.
    jobs: Mapping[str, Job] = {}
    delegations: Sequence[Delegation] = ()


class Idle(NamedTuple):
    """The row with which 2.x ends a turn."""

    at: float | None
    outcome: object
    error: object


class Compacting(NamedTuple):
    """A compaction has been asked for, or has failed."""

    at: float | None


class PromptWithFiles(Prompt, frozen=True):
    """A prompt of 1.x."""

    #: The files that the prompt names, and whatever else the harness put in.
    attached: str = ""


class HeadlessPrompt(Prompt, frozen=True):
    """A prompt of 2.x's `opencode run`, which exits without waiting for background jobs."""


class Notice(Prompt, frozen=True):
    """A prompt of 2.x that no person wrote."""

    #: The job of whose end it tells.
    job_id: str = ""
    #: A new server takes up the turn of one that has ended.
    resumes: bool = False


Record = Start | Close | Idle | Compacting | model.Entry


def items_of(
    row: MessageRow, *, followed: bool, overtaken: bool
) -> tuple[list[Item[Record]], bool]:
    """What is settled, and whether that is all. ``overtaken``: later work shows that it is over."""
    if row.data is None or (row.kind == "user" and None in row.parts):
        return [Item(row.id, None)], True
    if row.kind == "assistant":
        over = overtaken or dig(row.data, "time", "completed") is not None
        return list(_reply_items(row, row.data, over=over)), over
    record: Record
    if row.kind == "user":
        record = _prompt_in(row, row.data)
        # 1.x writes the row first, and then its parts one by one.
        if not (followed or (isinstance(record, Prompt) and record.by_user and record.text)):
            return [], False
    elif row.kind == "synthetic":
        about = row.data.get("metadata")
        job_id = text_of(dig(about, "jobID") or dig(about, "childID"))
        resumes = dig(about, "notice") == "restart"
        record = Notice(row.id, row.at, text_of(row.data), False, job_id=job_id, resumes=resumes)
    elif row.kind == "idle":
        record = Idle(row.at, row.data.get("outcome"), row.data.get("error"))
    elif row.kind == "compaction":
        if row.data.get("status") == "running" and not overtaken:
            return [], False
        failed = row.data.get("status") == "failed"
        summary = text_of(row.data.get("summary"))
        record = Compacting(row.at) if failed else Compaction(row.id, row.at, summary)
    elif row.kind in _SILENT_ROWS or row.kind.endswith("-switched"):
        return [], True
    else:
        record = Unknown(row.kind)
    return [Item(row.id, record)], True


def asides_of(row: MessageRow) -> Iterator[Item[Record]]:
    """A shell command that the user ran, or a skill that was loaded, as a call and its result."""
    if row.kind == "shell":
        given, output = {"command": dig(row.data, "command")}, dig(row.data, "output")
        text = text_of(dig(output, "output") or output)
    elif row.kind == "skill":
        given, text = {"name": dig(row.data, "name")}, text_of(dig(row.data, "text"))
    else:
        return
    yield Item(row.id, Aside(ToolCall(row.id, row.at, row.kind, given, "")))
    if text:
        failed = dig(row.data, "exit") not in (None, 0)
        yield Item(f"{row.id}:end", Aside(ToolResult(row.id, row.at, text, failed)))


def _prompt_in(row: MessageRow, data: Json) -> Prompt | Compacting:
    if "text" in data:
        # A terminal also lists the agents that a prompt mentions, even if there are none.
        kind = HeadlessPrompt if "files" in data and "agents" not in data else Prompt
        return kind(row.id, row.at, text_of(data).removeprefix(_SUBAGENT_PREAMBLE))
    parts = [part for part in row.parts if part and not part.get("ignored")]
    if any(part.get("type") == "compaction" for part in parts):
        return Compacting(row.at)
    own = [part for part in parts if not part.get("synthetic")]
    texts = [
        part.get("prompt") if part.get("type") == "subtask" else part.get("text")
        for part in own or parts
    ]
    added = [part.get("text") for part in parts if own and part.get("synthetic")]
    return PromptWithFiles(row.id, row.at, text_of(texts), bool(own), attached=text_of(added))


def _reply_items(row: MessageRow, data: Json, *, over: bool) -> Iterator[Item[Record]]:
    ended_at = parse_milliseconds(dig(data, "time", "completed"))
    if data.get("summary") is True:
        if over:
            texts = [part for part in row.parts if dig(part, "type") == "text"]
            failure = Close(ended_at, is_old=True, error=data.get("error"))
            summary = Compaction(row.id, row.at, text_of(texts))
            yield Item(row.id, failure if failure.error else summary)
        return
    yield Item(row.id, Start(row.id, row.at))
    streamed = over or dig(data, "time", "streamed") is not None
    said = 0
    calls: list[tuple[ToolCall, Json]] = []
    for part in row.parts:
        kind = dig(part, "type")
        if part is None:
            yield Item(f"{row.id}:?", None)
        elif kind == "text":
            is_open = dig(part, "time", "start") and not dig(part, "time", "end")
            if not streamed and (is_open or not (part.get("text") or dig(part, "time", "end"))):
                return
            is_hidden = part.get("synthetic") or part.get("ignored")
            if (text := text_of(part)).strip() and not is_hidden:
                said += 1
                ended = dig(part, "time", "end") or dig(data, "time", "streamed")
                at = parse_milliseconds(ended) or row.at
                yield Item(f"{row.id}:{said}", model.Message(f"{row.id}:{said}", at, text))
        elif kind == "tool":
            if not over and dig(part, "state", "status") in ("pending", "streaming"):
                return
            # Some models use the same call id in every reply.
            calls.append((call := _call_in(f"{row.id}:call{len(calls)}", part, row.at), part))
            yield Item(call.id, call)
        elif kind not in _SILENT_PARTS:
            yield Item(f"{row.id}:{kind}", Unknown(f"part/{kind}"))
    if over:
        yield Item(f"{row.id}:end", _close_of(row, data, ended_at, calls))


def _call_in(call_id: str, part: Json, at: float | None) -> ToolCall:
    given = dig(part, "state", "input")
    began = dig(part, "state", "time", "start") or dig(part, "time", "created")
    at = parse_milliseconds(began) or at
    name = text_of(part.get("tool") or part.get("name"))
    return ToolCall(call_id, at, name, given, text_of(dig(given, "command")))


def _close_of(
    row: MessageRow, data: Json, at: float | None, calls: list[tuple[ToolCall, Json]]
) -> Close:
    errors = [message_of(dig(part, "state", "error")) for _, part in calls]
    results = [
        ToolResult(call.id, at or call.at, error or _output_of(part), _has_failed(part))
        for (call, part), error in zip(calls, errors, strict=True)
    ]
    statuses = [(call.id, dig(part, "state", "status")) for call, part in calls]
    tokens = data.get("tokens")
    spent = count_of(tokens, "input") + count_of(dig(tokens, "cache"), "read", "write")
    return Close(
        at,
        row.is_old,
        abandoned=dig(data, "time", "completed") is None,
        finish=data.get("finish"),
        error=data.get("error"),
        results=results,
        finished_calls=[
            (key, x == "completed") for key, x in statuses if x in ("completed", "error")
        ],
        usage=Usage(row.id, spent, count_of(tokens, "output", "reasoning")) if tokens else None,
        has_calls=any(not dig(part, "metadata", "providerExecuted") for _, part in calls),
        declined=any(_is_declined(dig(part, "state", "error")) for _, part in calls),
        jobs=dict(filter(None, (_job_of(call, part) for call, part in calls))),
        delegations=[
            Delegation(call.id, child) for call, part in calls if (child := _child_of(part))
        ],
    )


def _has_failed(part: Json) -> bool:
    """A command that exits with an error, or a script that throws one, has completed."""
    status, about = dig(part, "state", "status"), dig(part, "state", "metadata")
    return status == "error" or dig(about, "exit") not in (None, 0) or dig(about, "error") is True


def _child_of(part: Json) -> str:
    about = dig(part, "state", "metadata")
    return text_of(dig(about, "sessionID") or dig(about, "sessionId"))


def _is_declined(error: object) -> bool:
    message = message_of(error)
    if dig(error, "type") == "aborted":
        return not message.startswith(_INTERRUPTIONS)
    return message.startswith(_REFUSALS) and "feedback" not in message


def _job_of(call: ToolCall, part: Json) -> tuple[str, Job] | None:
    about = dig(part, "state", "metadata")
    if (dig(part, "state", "status"), dig(about, "status")) != ("completed", "running"):
        return None
    if shell_id := text_of(dig(about, "shellID")):
        return shell_id, Job(JobKind.COMMAND, call.at, command=call.summary, runs_while_idle=True)
    description = text_of(dig(call.input, "description"))
    job = Job(JobKind.SUBAGENT, call.at, description, runs_while_idle=True)
    return (child_id, job) if (child_id := text_of(dig(about, "sessionID"))) else None


def _output_of(part: Json) -> str:
    return text_of(dig(part, "state", "output") or dig(part, "state", "content"))


def message_of(error: object) -> str:
    return text_of(dig(error, "data", "message") or dig(error, "message") or error)
