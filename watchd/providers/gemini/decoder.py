"""Gemini's log of edits to entries. specs/gemini.md gives the format.

The edits describe the model's context, not what the user saw. So a message stays as it was first
written, and a removal matters only as a sign that a request has failed.
"""

import re

from msgspec.structs import replace

from watchd.model import (
    SLOW_NEXT_TURN_SECONDS,
    Compaction,
    Delegation,
    Denial,
    Message,
    Outcome,
    Prompt,
    ToolCall,
    ToolResult,
    Usage,
)
from watchd.providers.gemini import records
from watchd.providers.gemini.error_reports import failure_in
from watchd.providers.kit.branches import Branches
from watchd.providers.kit.decoding import ObjectDecoder, count_of, dig, text_of
from watchd.providers.kit.edits import expect_edit, settle_edit
from watchd.providers.kit.json_fields import call_summary, object_at, objects_at, string_at
from watchd.providers.kit.turn_failure import failure_from
from watchd.providers.turns import Proposal, Turn
from watchd.util.wire import Json

_EDITING_TOOLS = ("write_file", "replace")
_HOLD_SECONDS = 0.5  # A step's calls, or an error's notice, follow within milliseconds.
_QUESTIONS = ("ask_user", "exit_plan_mode")
_DENIED = re.compile(r"Tool execution (for .* )?(denied by policy|requires user confirmation)")
# A command that exits with an error is a call that has succeeded, and only its last lines tell.
_COMMAND_FAILED = re.compile(
    r"\n(Exit Code|Signal): -?[1-9]\d*\n(Signal: .*\n)?(Background PIDs: .*\n)?"
    r"Process Group PGID: \S+(\n</untrusted_context>)?\s*\Z"
)
_HOOK_REFUSAL = "Agent execution blocked: "
_UNEXPLAINED = "The request failed or was cancelled, and Gemini CLI did not record why."


class GeminiDecoder(ObjectDecoder):
    """Decodes a log of messages and of edits to them."""

    def __init__(self) -> None:
        super().__init__()
        self.turns.next_turn_seconds = SLOW_NEXT_TURN_SECONDS
        self._is_subagent = False
        #: A reply's calls are written only once they have run. None until the log shows which.
        self._calls_come_late: bool | None = None
        self._seen: set[tuple[str, str]] = set()
        #: A message older than the last prompt is another version of one from before it.
        self._prompted_at = 0.0
        self._reply_id = ""
        #: The prompt or result that the model has yet to answer.
        self._unanswered = ""
        self._previous: Json = {}
        #: A prompt, or the summary of a compaction: the next record tells.
        self._undecided: tuple[Json, str] | None = None
        #: Until the next edit, messages are the compacted history, and were never said.
        self._compacting = False
        #: The last prompt as it was shown, and the warning that has come since.
        self._shown = self._warning = ""
        self._branches = Branches()

    def starts_turn(self, record: Json) -> bool:
        return not self._is_subagent and records.is_typed(record)

    def _decode(self, record: Json, at: float | None, part: int, offset: int) -> None:
        self.in_head = self.in_head and "sessionId" in record
        if record.get("type") == "user" and records.is_context(record):
            if not self._seen and self._calls_come_late is None:
                self._calls_come_late = False  # Only such versions give it a line of its own.
            return
        self._decide(record)
        if "type" not in record:
            self._compacting = False
            self._decode_edit(record)
        elif not self._compacting:
            self.record_id = string_at(record, "id") or f"@{offset}"
            self._decode_message(record, self.record_id, at)
        self._previous = record

    def _decode_edit(self, edit: Json) -> None:
        if "$set" in edit or "sessionId" in edit:
            self._decode_header(object_at(edit, "$set") or edit)
        elif "$rewindTo" in edit:
            if (first := string_at(edit, "$rewindTo")) != self._unanswered:
                self._note_rewind(self._branches.drop_from(first))
            self._remove([first])
        elif "$patch" in edit:
            self._calls_come_late = False
            self._remove(dig(edit, "$patch", "removeIds"))
        else:
            self._note_unknown(next(iter(edit), ""))

    def _decode_header(self, header: Json) -> None:
        self._learn(title=header.get("summary"))
        self._is_subagent |= header.get("kind") == "subagent"
        if "messages" in header and self._calls_come_late is None:
            self._calls_come_late = True
        if "sessionId" in header:  # A resume or a compaction, whose removals are no failure.
            self._unanswered = ""

    def _remove(self, ids: object) -> None:
        turn = self.turns.current
        if turn and self._unanswered and isinstance(ids, list) and self._unanswered in ids:
            failure = failure_from(_UNEXPLAINED, None, None, None)
            turn.proposal = Proposal(Outcome.FAILED, _HOLD_SECONDS, failure, inferred=True)

    def _decode_message(self, message: Json, key: str, at: float | None) -> None:
        is_new = self._is_first("message", key) and not (at and at < self._prompted_at)
        match kind := string_at(message, "type"):
            case "user" if is_new:
                self._decode_input(message, key, at)
            case "gemini" if message.get("model") or (is_new and self._is_empty_reply(message)):
                self._decode_reply(message, key, at, is_new=is_new)
            case "gemini" if is_new and self.starts_turn(self._previous):
                self._disown_prompt()
            case "info" | "error" if is_new:
                self._decode_notice(kind, text_of(message.get("content")), at)
            case "warning":
                self._warning = text_of(message.get("content")).strip()
            case _ if kind not in ("user", "gemini", "info", "error", "warning"):
                self._note_unknown(kind)

    def _is_empty_reply(self, message: Json) -> bool:
        """Gemini accepts one only after a call, and writes it with no model, like a placeholder."""
        turn, parts = self.turns.current, objects_at(message, "content")
        has_text = string_at(message, "content") or any(string_at(x, "text").strip() for x in parts)
        return bool(turn and turn.worked and self._unanswered and not has_text)

    def _is_first(self, kind: str, key: str) -> bool:
        is_first = (kind, key) not in self._seen
        self._seen.add((kind, key))
        return is_first

    def _decode_input(self, message: Json, key: str, at: float | None) -> None:
        self._note_context(key, records.added_to(message))
        if responses := records.responses_in(message, "content"):
            self._unanswered = key
            for number, response in enumerate(responses):
                call_id = string_at(response, "id") or f"{key}:{number}"
                failed = bool(dig(response, "response", "error"))
                self._add_result(ToolResult(call_id, at, records.output_of(response), failed))
        elif dig(self._previous, "$set", "sessionId"):
            self._undecided = message, key
        else:
            self._decode_prompt(message, key)

    def _decide(self, following: Json) -> None:
        if self._undecided is None:
            return
        (message, key), self._undecided = self._undecided, None
        is_acknowledged = following.get("type") == "gemini" and not following.get("model")
        if is_acknowledged or "$patch" in following:
            self.turns.note(Compaction(key, self.time_of(message), records.prompt_in(message)))
            self._compacting = True
        else:
            self._decode_prompt(message, key)

    def _disown_prompt(self) -> None:
        """It was a summary after all, as when decoding begins at one."""
        if (turn := self.turns.current) and turn.id == self._previous.get("id"):
            turn.muted, self.turns.current = True, None

    def _decode_prompt(self, message: Json, key: str) -> None:
        at, opens = self.time_of(message), self.starts_turn(message)
        shown = records.prompt_in(message)
        if self._is_from_hook(message, shown):
            self.turns.expect_prompt()
        if opens or not self.turns.current:
            self._start(key, at)
            self._branches.begin(key)
        self.turns.queued, self._shown, self._warning = 0, shown, ""
        self._unanswered, self._reply_id, self._prompted_at = key, "", at or 0.0
        is_task = self._is_subagent and len(self._seen) == 1
        self.turns.prompt(Prompt(key, at, shown, by_user=opens or is_task))

    def _is_from_hook(self, message: Json, shown: str) -> bool:
        """A hook that refuses a reply gives its reason as a prompt. Only a terminal warns of that.

        It may be shown as the prompt before, but so is a slash command that is repeated.
        """
        sent = records.sent_in(message)
        if len(sent) != 1:
            return False
        is_shown_as_last = sent[0] != shown == self._shown and not shown.startswith("/")
        return is_shown_as_last or self._warning == _HOOK_REFUSAL + sent[0].strip()

    def _start(self, key: str, at: float | None) -> Turn:
        return self.turns.start(key, key, at, marked=False)

    def _decode_reply(self, reply: Json, key: str, at: float | None, *, is_new: bool) -> None:
        calls = objects_at(reply, "toolCalls")
        if is_new:
            self._reply_id, self._unanswered = key, ""
            self._learn(model=reply.get("model"))
            self._say(self.turns.current or self._start(key, at), reply, key, at)
        if key == self._reply_id and (tokens := object_at(reply, "tokens")):
            written = count_of(tokens, "output", "thoughts")
            self.turns.note(Usage(key, count_of(tokens, "input"), written))
        joins = self.turns.current is not None and key == self._reply_id
        for number, call in enumerate(calls):
            self._decode_call(call, string_at(call, "id") or f"{key}:{number}", at, joins=joins)

    def _say(self, turn: Turn, reply: Json, key: str, at: float | None) -> None:
        text = "".join(records.texts_in(reply.get("content")))
        turn.pending.clear()
        turn.proposal, turn.last_entry_at = None, at
        if text.strip():
            self.turns.say(Message(key, at, text, turn.id), final=False)
        parts = objects_at(reply, "content")
        turn.final = not (reply.get("toolCalls") or any("functionCall" in each for each in parts))
        # A subagent that stops on a reply is told to go on.
        if turn.final and text.strip() and not (self._calls_come_late or self._is_subagent):
            turn.proposal = Proposal(Outcome.COMPLETED, _HOLD_SECONDS, inferred=True)

    def _decode_call(self, call: Json, call_id: str, at: float | None, *, joins: bool) -> None:
        name, given, finished = string_at(call, "name"), call.get("args"), records.is_finished(call)
        if self._is_first("call", call_id):
            if not finished or self._calls_come_late is None:
                self._calls_come_late = finished
            report = self.turns.call if joins else self.turns.note
            made = ToolCall(call_id, at, name, given, _summary_of(given), name in _QUESTIONS)
            report(made)
            if joins and name in _EDITING_TOOLS:
                expect_edit(self.turns.current, made)
        if not finished:
            return
        failed = call.get("status") in ("error", "cancelled")
        settle_edit(self.turns.current, call_id, succeeded=call.get("status") == "success")
        if (subagent := string_at(call, "agentId")) and self._is_first("subagent", call_id):
            self.turns.note(Delegation(call_id, subagent))
        responses = records.responses_in(call, "result")
        own = [each for each in responses if each.get("id") in (None, call_id)] or responses
        text = "\n".join(map(records.output_of, own)) or text_of(call.get("resultDisplay"))
        turn = self.turns.current
        is_denied = call.get("status") != "success" and _DENIED.match(text)
        if turn and joins and is_denied and self._is_first("denial", call_id):
            turn.denied.append(Denial(name, call_summary(given) or name))
        self._add_result(ToolResult(call_id, self.time_of(call) or at, text, failed), joins=joins)
        if turn and joins and name == "complete_task" and call.get("status") == "success":
            turn.answer = string_at(given, "result") or turn.answer
            self.turns.end(Outcome.COMPLETED, self.time_of(call) or at)

    def _add_result(self, result: ToolResult, *, joins: bool = True) -> None:
        """Each is written twice: in its call, and as the model's next input."""
        if self._is_first("result", result.id):
            report = self.turns.result if joins else self.turns.note
            failed = result.is_error or bool(_COMMAND_FAILED.search(result.text))
            report(replace(result, is_error=failed))

    def _decode_notice(self, kind: str, text: str, at: float | None) -> None:
        if (turn := self.turns.current) is None:
            return
        # The user's later doings, such as a mistyped command, give notices too.
        if turn.proposal and turn.stopped and (at or 0) - (turn.last_entry_at or 0) > _HOLD_SECONDS:
            return
        awaits_model = not (turn.stopped or turn.pending)
        if kind == "info" and text.strip() == "Request cancelled.":
            self.turns.end(Outcome.INTERRUPTED, at)
        elif kind == "error" and (awaits_model or text.startswith("[API Error")):
            self.turns.end(Outcome.FAILED, at, failure_in(text, at))


def _summary_of(arguments: object) -> str:
    questions = (string_at(each, "question") for each in objects_at(arguments, "questions"))
    return "\n".join(questions) or call_summary(arguments)
