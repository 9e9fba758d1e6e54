"""Codex's tool calls, and the calls that a script of its code mode makes in turn."""

import json
import re

from watchd.model import ToolCall
from watchd.providers.codex.records import Payload
from watchd.providers.diffs import Edit, patches_in
from watchd.providers.kit.decoding import dig, text_of
from watchd.tail.records import embedded_json, scrub
from watchd.util.call_text import call_text

_STRING = r""""(?:[^"\\\n]|\\.)*+"|'(?:[^'\\\n]|\\.)*+'|`(?:[^`\\]|\\.)*+`"""
# Or each escaped quote of a string that never ends would start a search to the end of the script.
_STRINGS = re.compile(rf"(?<!\\)(?:{_STRING})", re.DOTALL)
_COMMAND = re.compile(rf"""\bcmd["']?\s*:\s*({_STRING})\s*[,}}]""", re.DOTALL)
_ESCAPE = re.compile(r"\\(u(?![dD][89a-fA-F])[0-9a-fA-F]{4}|.)", re.DOTALL)
_BRANCH = re.compile(r"\b(?:if|for|while|switch|try|catch|function|return|exit)\b|=>|&&|\?|\|\||/")


def call_in(item: Payload, here: str, at: float | None) -> ToolCall:
    name = str(item.name or item.type)
    given = embedded_json(item.arguments) if isinstance(item.arguments, str) else item.arguments
    given = given or item.input or item.action
    command, questions = dig(given, "cmd") or dig(given, "command"), dig(given, "questions")
    server = str(item.namespace or "").removesuffix("__")
    if (full_name := f"{server}__{name}" if server else name).startswith("mcp__"):
        summary = call_text(full_name, given)
    elif isinstance(questions, list):
        summary = "\n".join(text_of(dig(question, "question")) for question in questions)
    elif isinstance(command, list):
        summary = " ".join(map(str, command))
    else:
        summary = text_of(command) or (given if isinstance(given, str) else name)
    asks = name == "request_user_input"
    return ToolCall(str(item.call_id or here), at, name, given, summary, asks)


def script_of(call: ToolCall | None) -> str:
    """Empty for a call that is no script."""
    return call.input if call and call.name == "exec" and isinstance(call.input, str) else ""


def tools_in(script: str) -> list[str]:
    return re.findall(r"\btools\.(\w+)", _STRINGS.sub('""', script))


def commands_in(script: str) -> list[str]:
    """The shell commands that it spells out."""
    literals = _COMMAND.findall(script)
    return [_unquoted(each) for each in literals if not (each[0] == "`" and "${" in each)]


def patches_in_script(script: str) -> list[Edit]:
    if "apply_patch" not in tools_in(script):
        return []
    return [each for text in _STRINGS.findall(script) for each in patches_in(_unquoted(text))]


def runs_every_command(script: str) -> bool:
    """Whether a script that has reached its end has started each of ``commands_in`` it."""
    code = _STRINGS.sub('""', script)
    awaited = len(re.findall(r"\bawait\s+tools\.exec_command\(", code))
    return awaited == len(commands_in(script)) and not _BRANCH.search(code)


def typed_command(arguments: object) -> str:
    """Without the shell that Codex puts before it."""
    if not isinstance(arguments, list):
        return text_of(arguments)
    in_shell = len(arguments) == 3 and arguments[1] in ("-c", "-lc")
    return " ".join(map(str, arguments[2:] if in_shell else arguments))


def _unquoted(literal: str) -> str:
    def character(escape: re.Match[str]) -> str:
        is_json = len(escape[1]) > 1 or escape[1] in "bfnrt"
        return str(json.loads(f'"{escape[0]}"')) if is_json else escape[1]

    return scrub(_ESCAPE.sub(character, literal[1:-1]))
