"""``transcript_full.jsonl`` and its cut twin: a step to a line."""

import re
from typing import Any

from watchd.providers.antigravity.steps import AgentStep, StepKind, StepList, prompt_step
from watchd.providers.kit.decoding import count_of
from watchd.providers.kit.json_fields import objects_at, string_at
from watchd.providers.kit.mirrored.copies import JsonlCopy, Listing
from watchd.tail.records import embedded_json
from watchd.util.times import parse_time
from watchd.util.wire import Json

_FAILED = re.compile(r"(?m)^\s*The command failed with exit code: -?[1-9]")
_KINDS = {
    "SYSTEM_MESSAGE": StepKind.NOTICE,
    "ERROR_MESSAGE": StepKind.ERROR,
    "CHECKPOINT": StepKind.CHECKPOINT,
}
_BOOKKEEPING = ("CONVERSATION_HISTORY", "EPHEMERAL_MESSAGE", "KNOWLEDGE_ARTIFACTS")


class StepTranscript(JsonlCopy[AgentStep]):
    """A conversation's copy in JSON lines."""

    def _forget(self) -> None:
        super()._forget()
        self._steps = StepList()

    def _take(self, line: Json | None) -> None:
        if line is None:
            self._steps.add_damage()
        elif step := _step_in(line):
            self._steps.add(step)

    def _listing(self, provisional: Json | None) -> Listing[AgentStep]:
        return self._steps.listing()


def _step_in(line: Json) -> AgentStep | None:
    kind, source, content = (string_at(line, key) for key in ("type", "source", "content"))
    number = index if isinstance(index := line.get("step_index"), int) else None
    at = parse_time(line.get("created_at"))
    if kind == "USER_INPUT":
        return prompt_step(number, at, content, by_user=source == "USER_EXPLICIT")
    if kind == "PLANNER_RESPONSE":
        if source != "MODEL" or line.get("status") != "DONE":
            return None
        listed = objects_at(line, "tool_calls")
        calls = tuple((string_at(call, "name"), _unwrap(call.get("args"))) for call in listed)
        usage = count_of(line, "input_tokens"), count_of(line, "output_tokens")
        return AgentStep(StepKind.REPLY, number, at, content.strip(), calls, usage=usage)
    if kind in _BOOKKEEPING:
        return None
    if kind in _KINDS or source in ("MODEL", "USER_EXPLICIT"):
        text = content or string_at(line, "error")
        failed = line.get("status") == "ERROR" or _FAILED.search(text, 0, 200) is not None
        return AgentStep(_KINDS.get(kind, StepKind.OUTPUT), number, at, text, has_failed=failed)
    return AgentStep(StepKind.UNKNOWN, number, at, kind or "(no type)")


def _unwrap(arguments: Any) -> Any:
    """Some versions encode each value a second time."""
    if not isinstance(arguments, dict):
        return arguments
    return {
        key: embedded_json(value) if isinstance(value, str) and value[:1] == '"' else value
        for key, value in arguments.items()
    }
