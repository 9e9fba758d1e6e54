"""What a Codex line holds to be found, apart from a turn's prompts, replies and calls.

A tool's text is fetched again from its line alone, so none of it may depend on other lines.
"""

import re
from collections.abc import Iterator
from typing import Any

from watchd.model import Prompt, ToolCall, ToolResult
from watchd.providers.codex.effects import shows_failure
from watchd.providers.codex.records import Payload, ThreadItem
from watchd.providers.kit.decoding import dig, text_of
from watchd.providers.kit.json_fields import objects_at
from watchd.providers.turns import Turns
from watchd.tail.records import embedded_json

Found = Iterator[Prompt | ToolCall | ToolResult]

_EDITOR_CONTEXT, _EDITOR_REQUEST = "# Context from my IDE setup:", "## My request for Codex:"
_SHELL = re.compile(r"(?s)<user_shell_command>\s*<command>(.*?)</command>\s*<result>(.*)</result>")
_GOAL = re.compile(r'<codex_internal_context source="user_goal">\nUser set the goal: (".*")\n')
_RELAYED = re.compile(r"<(hook_prompt|subagent_notification)\b[^>]*>(.*)</\1>", re.DOTALL)
#: How Codex's own JSON begins: a command's result, an MCP tool's, and a subagent's state.
_WRAPPED = re.compile(r'(?m)^\{"(?:chunk_id|output|content|agent_path|agent_id|status)":.*')
_DEEPEST = 8


class Asides:
    """Finds the text that is for the index only, such as a web search or a hook's note."""

    def __init__(self, turns: Turns) -> None:
        self._turns = turns
        self._objective = ""

    def in_response_item(self, item: Payload, here: str, at: float | None) -> Found:
        match item.type:
            case "web_search_call":
                yield ToolCall(here, at, "web_search", item.action)
            case "tool_search_call":
                yield ToolCall(here, at, "tool_search", item.arguments)
            case "image_generation_call":
                yield ToolCall(here, at, "image_generation", item.revised_prompt)
            case "message" if item.role == "user":
                yield from self._injected(text_of(item.content), here, at)
            case "message" if item.role == "developer" and b'"hooks.' in bytes(item.provenance):
                yield Prompt(here, at, text_of(item.content), by_user=False)
            case "function_call_output" if turn := self._turns.current:
                if (call := turn.pending.get(str(item.call_id))) and call.asks:
                    yield Prompt(
                        here, at, _typed_answers(call, text_of(item.output)), is_typed=True
                    )

    def in_event(self, event: Payload, here: str, at: float | None) -> Found:
        item = event.item if isinstance(event.item, ThreadItem) else None
        if event.type == "thread_goal_updated" and not self._turns.current:
            if dig(event.goal, "createdAt") == dig(event.goal, "updatedAt"):
                yield from self._goal(text_of(dig(event.goal, "objective")), here, at)
        elif event.type == "user_message" or (item and item.type == "UserMessage"):
            if context := split_context(text_of(item.content if item else event.message))[0]:
                yield ToolResult(f"{here}/context", at, context)
        elif event.type == "entered_review_mode" or (item and item.type == "EnteredReviewMode"):
            yield Prompt(here, at, text_of(dig((item or event).target, "instructions")))

    def _injected(self, text: str, here: str, at: float | None) -> Found:
        """Codex gives the model these in the user's role."""
        if not text.startswith("<"):
            return
        if found := _SHELL.match(text):
            yield ToolCall(here, at, "shell", {"command": found[1].strip()})
            yield ToolResult(here, at, output := found[2].strip(), shows_failure(output))
        elif found := _GOAL.match(text):
            self._objective = ""
            yield from self._goal(text_of(embedded_json(found[1])), here, at)
        elif found := _RELAYED.match(text):
            yield Prompt(here, at, _readable(found[2].strip()), by_user=False)
        elif text.startswith("<skill>"):
            yield ToolResult(here, at, text)

    def _goal(self, objective: str, here: str, at: float | None) -> Found:
        """Some versions write it twice."""
        if objective != self._objective:
            self._objective = objective
            yield Prompt(here, at, objective)


def _readable(relayed: str) -> str:
    """A subagent's state comes as JSON. Only the punctuation goes, so every word can be found."""
    notice = embedded_json(relayed)
    if not (isinstance(notice, dict) and "status" in notice):
        return unescape(relayed)
    labels = {key: f"{key.replace('_', ' ').capitalize()}: " for key in notice}
    return "\n".join(labels[key] + "\n".join(_fields(value)) for key, value in notice.items())


def split_context(prompt: str) -> tuple[str, str]:
    """What the editor put before the user's words, and those."""
    if prompt.startswith(_EDITOR_CONTEXT):
        context, _, request = prompt.partition(_EDITOR_REQUEST)
        if request.strip():
            return context, request.strip()
    return "", prompt


def _typed_answers(question: ToolCall, output: str) -> str:
    """Those that were none of the choices."""
    questions = objects_at(question.input, "questions")
    offered = [option.get("label") for each in questions for option in objects_at(each, "options")]
    answers = dig(embedded_json(output), "answers")
    lists = [dig(each, "answers") for each in answers.values()] if isinstance(answers, dict) else []
    given = (answer for each in lists if isinstance(each, list) for answer in each)
    return "\n".join(text_of(x).removeprefix("user_note: ") for x in given if x not in offered)


def unescape(text: str) -> str:
    """In a line of JSON, such as a script prints, an escape would be part of the next word."""
    return _WRAPPED.sub(_spelt_out, text) if '{"' in text else text


def _spelt_out(line: re.Match[str]) -> str:
    return "\n".join(_fields(embedded_json(line[0]))) if "\\" in line[0] else line[0]


def _fields(value: Any, label: str = "", depth: int = 0) -> Iterator[str]:
    if isinstance(value, dict) and depth < _DEEPEST:
        for key, item in value.items():
            yield from _fields(item, f"{key}: ", depth + 1)
    elif isinstance(value, list) and depth < _DEEPEST:
        for item in value:
            yield from _fields(item, label, depth + 1)
    else:
        yield f"{label}{value}"
