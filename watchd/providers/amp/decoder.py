"""Turns from a thread's messages."""

from collections.abc import Iterator

from watchd.model import Compaction, Message, Outcome, Prompt, ToolCall, ToolResult, Usage
from watchd.providers.amp.threads import Post
from watchd.providers.kit.decoding import Decoder, count_of, dig, text_of
from watchd.providers.kit.turn_failure import failure_from
from watchd.providers.turns import Proposal
from watchd.util.wire import Json

_NEXT_REPLY_SECONDS = 2.0  # The model may be told of a rejected call, and go on.
_OUTCOMES = {
    "end_turn": Outcome.COMPLETED,
    "stop_sequence": Outcome.COMPLETED,
    "max_tokens": Outcome.COMPLETED,
    "refusal": Outcome.REFUSED,
}
_FAILED_RUNS = ("error", "cancelled", "rejected-by-user")
_KNOWN_BLOCKS = ("text", "thinking", "redacted_thinking", "tool_use", "tool_result", "image")
_INPUT_TOKENS = ("inputTokens", "cacheCreationInputTokens", "cacheReadInputTokens")


class AmpDecoder(Decoder[Post]):
    """A reply's state says whether it ends the turn, and how."""

    def _decode(self, record: Post, at: float | None, part: int, offset: int) -> None:
        if record.role not in ("user", "assistant"):
            self._note_other(record)
            return
        for block in record.blocks:
            if block.get("type") not in _KNOWN_BLOCKS:
                self._note_unknown(f"block/{block.get('type')}")
        if record.role == "assistant":
            self._decode_reply(record)
        elif record.is_results:
            self._decode_results(record)
        else:
            self.turns.start(record.id, record.id, at, marked=False)
            self.turns.prompt(Prompt(record.id, at, record.text))

    def _note_other(self, post: Post) -> None:
        for block in post.of_type("summary"):
            summary = dig(block, "summary", "summary") or block.get("summary")
            self.turns.note(Compaction(post.id, post.at, text_of(summary)))
        if post.role not in ("info", "parent"):
            self._note_unknown(post.role)

    def _decode_reply(self, post: Post) -> None:
        turns, calls = self.turns, post.of_type("tool_use")
        turn = turns.current or turns.start(post.id, post.id, post.at, marked=False)
        turn.proposal = None
        state, usage = post.fields.get("state"), post.fields.get("usage")
        if post.text.strip():
            is_final = not calls and dig(state, "type") in ("complete", None)
            turns.say(Message(post.id, post.at, post.text, turn.id), final=is_final)
        for number, block in enumerate(calls):
            call_id, given = text_of(block.get("id")) or f"{post.id}:{number}", block.get("input")
            command = text_of(dig(given, "command") or dig(given, "cmd"))
            turns.call(ToolCall(call_id, post.at, text_of(block.get("name")), given, command))
        if usage:
            spent = count_of(usage, *_INPUT_TOKENS), count_of(usage, "outputTokens")
            turns.note(Usage(post.id, *spent))
        if dig(state, "type") == "cancelled":
            turns.end(Outcome.INTERRUPTED, post.at)
        elif dig(state, "type") == "error":
            error = dig(state, "error")
            message = text_of(dig(error, "message") or error) or "The reply failed."
            failure = failure_from(message, dig(error, "type"), dig(error, "status"), post.at)
            turns.end(Outcome.FAILED, post.at, failure)
        elif not calls and (outcome := _OUTCOMES.get(str(dig(state, "stopReason")))):
            turns.end(outcome, post.at)

    def _decode_results(self, post: Post) -> None:
        turn = self.turns.current
        was_stopped = bool(turn and turn.proposal)
        for block in post.of_type("tool_result"):
            call_id = text_of(block.get("toolUseID")) or post.id
            self.turns.result(ToolResult(call_id, post.at, _output_of(block), _has_failed(block)))
        if turn and (was_stopped or post.stops_run):
            turn.proposal = Proposal(Outcome.INTERRUPTED, _NEXT_REPLY_SECONDS, inferred=True)


def _has_failed(block: Json) -> bool:
    run = block.get("run")
    return dig(run, "status") in _FAILED_RUNS or dig(run, "result", "exitCode") not in (None, 0)


def _output_of(block: Json) -> str:
    run = block.get("run")
    result = dig(run, "result") or dig(run, "error", "message") or dig(run, "reason") or ""
    if isinstance(output := dig(result, "output"), str):
        return output
    return "\n".join(_texts_in(result))


def _texts_in(value: object) -> Iterator[str]:
    """Each tool shapes its result in its own way."""
    if isinstance(value, dict | list) and dig(value, "type") != "image":
        for item in value.values() if isinstance(value, dict) else value:
            yield from _texts_in(item)
    elif isinstance(value, str):
        yield value
