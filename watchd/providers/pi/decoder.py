"""Pi's records to entries. specs/pi.md gives the format."""

import os
import re

from watchd.model import (
    Compaction,
    Failure,
    FailureKind,
    Message,
    Outcome,
    Prompt,
    ToolCall,
    ToolResult,
)
from watchd.providers.kit.branches import RecordTree
from watchd.providers.kit.decoding import ObjectDecoder, count_of, text_of
from watchd.providers.kit.edits import expect_edit, settle_edit
from watchd.providers.kit.json_fields import call_summary, object_at, objects_at, string_at
from watchd.providers.kit.turn_failure import failure_from
from watchd.providers.turns import Proposal, Turn
from watchd.util.wire import Json

_HOLD_SECONDS = 0.5  # The record that takes an attempt back comes within 10 ms.
_UNHINTED_HOLD_SECONDS = 60.0  # Without that record, a retry shows only once it has its answer.
_STEERING_SECONDS = 1.0  # A message typed during a turn is written as soon as a step is over.
_PASSING = re.compile(r"(?i)time[d ]*out|terminated|fetch failed|network|socket|too many|too long")
_STATUS = re.compile(r"[45][0-9]{2}\b")
_TRUNCATED = Failure(FailureKind.OTHER, "The reply was cut off at the model's output limit.")
_EDITING_TOOLS = ("edit", "write")
_BOOKKEEPING = ("thinking_level_change", "usage", "custom", "label")


class PiDecoder(ObjectDecoder):
    """A reply's ``stopReason`` ends the turn. An error only proposes that, since pi may retry."""

    def __init__(self) -> None:
        super().__init__()
        #: Whatever is older was copied from the session that this is a fork of.
        self._forked_at = 0.0
        self._stepped_at = 0.0
        self._tree = RecordTree()

    def starts_turn(self, record: Json) -> bool:
        """Not one that had to wait, since that may have joined a turn."""
        if _is_from_ccwatch(record):
            return True
        message = object_at(record, "message")
        typed_at = _typed_at(message)
        waited = typed_at and (self.time_of(record) or 0) - typed_at > _STEERING_SECONDS
        return message.get("role") == "user" and not waited

    def drop_history(self) -> None:
        self._tree = RecordTree()

    def _decode(self, record: Json, at: float | None, part: int, offset: int) -> None:
        self.record_id, self.in_head = string_at(record, "id") or f"@{offset}", False
        self._note_place(record)
        if at and at < self._forked_at:
            return
        match kind := string_at(record, "type"):
            case "session":
                self._learn(cwd=record.get("cwd"))
                if at and (origin := record.get("parentSession") or record.get("branchedFrom")):
                    self._forked_at = at
                    self._learn(forked_from=_session_id_in(str(origin)))
            case "message":
                self._decode_message(object_at(record, "message"), self.record_id, at)
            case "context_edit":
                self._take_back(record)
            case "session_info":
                self._learn(name=record.get("name"))
            case "model_change":
                self._learn(model=record.get("modelId"))
            case "compaction":
                self.turns.note(Compaction(self.record_id, at, string_at(record, "summary")))
                self._count_tokens(record)
            case _ if _is_from_ccwatch(record):
                self._start()
                self.turns.prompt(Prompt(self.record_id, at, _visible(record), by_user=False))
            case "branch_summary" | "custom_message":
                self._note_added(string_at(record, "summary") or text_of(record.get("content")))
            case _ if kind not in _BOOKKEEPING:
                self._note_unknown(kind)

    def _note_place(self, record: Json) -> None:
        """`/tree` goes on from an earlier record, and may first sum up the branch it leaves."""
        key, parent = self.record_id, record.get("parentId")
        is_prompt = string_at(record, "message", "role") == "user" or _is_from_ccwatch(record)
        if is_prompt or record.get("type") == "branch_summary":
            self._note_rewind(self._tree.note_prompt(key, parent, is_first=False))
        else:
            self._tree.note_record(key, parent)

    def _decode_message(self, message: Json, key: str, at: float | None) -> None:
        match role := string_at(message, "role"):
            case "user":
                if not self._steers(message):
                    self._start()
                self.turns.prompt(Prompt(key, at, _visible(message)))
            case "assistant":
                self._decode_reply(self.turns.current or self._start(), message)
            case "toolResult":
                call_id = string_at(message, "toolCallId") or key
                failed = bool(message.get("isError"))
                self.turns.result(ToolResult(call_id, at, _visible(message), failed))
                settle_edit(self.turns.current, call_id, succeeded=not failed)
                self._stepped_at = at or 0.0
            case "bashExecution":  # The user's own `!` command, which is no turn.
                command = string_at(message, "command")
                self.turns.note(ToolCall(key, at, "bash", {"command": command}, command))
                failed = bool(message.get("exitCode") or message.get("cancelled"))
                self.turns.note(ToolResult(key, at, string_at(message, "output"), failed))
            case "custom" | "hookMessage":
                self._note_added(_visible(message))
            case _ if role != "system":
                self._note_unknown(f"message/{role}")

    def _note_added(self, text: str) -> None:
        self.turns.note(Prompt(self.record_id, self._at, text, by_user=False))

    def _start(self) -> Turn:
        self._stepped_at = 0.0
        return self.turns.start(self.record_id, self.record_id, self._at, marked=True)

    def _steers(self, prompt: Json) -> bool:
        """Whether it was typed into a running turn, and not after that was killed."""
        turn = self.turns.current
        if not (turn and self._stepped_at) or turn.pending or turn.proposal:
            return False
        at_once = (self._at or 0) - self._stepped_at < _STEERING_SECONDS
        return at_once or 0 < _typed_at(prompt) < self._stepped_at

    def _decode_reply(self, turn: Turn, reply: Json) -> None:
        self._learn(model=reply.get("model"))
        self._count_tokens(reply)
        if (text := _visible(reply)).strip():
            self.turns.say(Message(self.record_id, self._at, text, turn.id), final=False)
        calls = [each for each in objects_at(reply, "content") if each.get("type") == "toolCall"]
        for number, call in enumerate(calls):
            call_id = string_at(call, "id") or f"{self.record_id}:{number}"
            name, given = string_at(call, "name"), call.get("arguments")
            self.turns.call(made := ToolCall(call_id, self._at, name, given, call_summary(given)))
            if name in _EDITING_TOOLS:
                expect_edit(turn, made)
        # An empty attempt is work too, so that the end of a retry has an id of its own.
        turn.last_entry_id, turn.last_entry_at, turn.proposal = self.record_id, self._at, None
        turn.fallback = None
        match reply.get("stopReason"):
            case "stop" if not calls:
                self.turns.end(Outcome.COMPLETED, self._at)
            case "aborted":
                self.turns.end(Outcome.INTERRUPTED, self._at)
            case "length" if not calls:
                turn.proposal = Proposal(Outcome.FAILED, _HOLD_SECONDS, _TRUNCATED)
            case "error":
                turn.proposal = self._propose_failure(reply)

    def _propose_failure(self, reply: Json) -> Proposal:
        message = string_at(reply, "errorMessage")
        status = _STATUS.match(message)
        failure = failure_from(message, None, status and int(status[0]), self._at)
        passing = failure.kind in (FailureKind.RATE_LIMIT, FailureKind.SERVER)
        # No record gives the version. One that times its replies is known to hint at retries.
        unhinted = "durationMs" not in reply and (passing or _PASSING.search(message))
        hold = _UNHINTED_HOLD_SECONDS if unhinted else _HOLD_SECONDS
        return Proposal(Outcome.FAILED, hold, failure)

    def _take_back(self, edit: Json) -> None:
        turn = self.turns.current
        if turn and edit.get("targetId") == turn.last_entry_id and edit.get("replacement") is None:
            is_cut = turn.proposal and turn.proposal.failure is _TRUNCATED
            turn.proposal, turn.fallback = None, turn.proposal if is_cut else None
            turn.pending.clear()

    def _count_tokens(self, holder: Json) -> None:
        usage = holder.get("usage")
        spent = count_of(usage, "input", "cacheRead", "cacheWrite"), count_of(usage, "output")
        self._note_usage(self.record_id, *spent)


def _is_from_ccwatch(record: Json) -> bool:
    """A wake or a message. Our extension sends it as a follow-up, so it joins no turn."""
    return record.get("type") == "custom_message" and record.get("customType") == "ccwatch"


def _session_id_in(path: str) -> str:
    """A file's name is the session's time and then its id."""
    return os.path.basename(path).removesuffix(".jsonl").split("_", 1)[-1]


def _visible(message: Json) -> str:
    blocks = [each for each in objects_at(message, "content") if each.get("type") == "text"]
    return string_at(message, "content") or text_of(blocks)


def _typed_at(message: Json) -> float:
    return count_of(message, "timestamp") / 1000
