"""The commands and MCP tools that Codex runs outside its sandbox with no prompt."""

import ast
import glob
import json
import tomllib
from collections.abc import Iterable, Iterator

from watchd.providers.kit.decoding import dig
from watchd.providers.kit.json_fields import object_at
from watchd.providers.kit.shapes import Damaged, checked_file, checked_records, fits

_SERVER = {
    "enabled": bool,
    "default_tools_approval_mode": str,
    "tools": {str: {"approval_mode": str}},
}
_PREFIXES = "approved_command_prefixes"


def approved_in(folder: str) -> Iterator[str]:
    """By the rules and the ``config.toml`` there. Raises ``Damaged``."""
    for path in glob.glob(f"{glob.escape(folder)}/rules/*.rules"):
        yield from checked_file(path, list, _approving_rules) or ()
    config = checked_file(f"{folder}/config.toml", {"mcp_servers": {str: _SERVER}}, tomllib.loads)
    for name, server in object_at(config, "mcp_servers").items():
        if name == "ccwatch" or dig(server, "enabled") is False:
            continue
        if dig(server, "default_tools_approval_mode") == "approve":
            yield f"mcp__{name}"
        for tool, each in object_at(server, "tools").items():
            if dig(each, "approval_mode") == "approve":
                yield f"mcp__{name}__{tool}"


def loaded_in(rollouts: Iterable[str]) -> list[str]:
    """The rules that a thread last recorded. It keeps them when their file is changed or deleted.

    The newest rollout comes first. Raises ``Damaged``.
    """
    for path in rollouts:
        for record in checked_records(path, f'"{_PREFIXES}"'.encode(), is_harmless=None):
            prefixes = dig(record, "payload", "state", "permissions", _PREFIXES)
            if record.get("type") == "world_state" and prefixes is not None:
                if not fits(prefixes, [[str]]):
                    raise Damaged(path)
                return [_name_of(list(map(_as_in_rules, words))) for words in prefixes]
    return []


def _as_in_rules(word: str) -> str | list[str]:
    """A choice of words is recorded as `[push|pull]`."""
    is_choice = word.startswith("[") and word.endswith("]") and "|" in word
    return word[1:-1].split("|") if is_choice else word


def _name_of(pattern: object) -> str:
    return f"prefix_rule({json.dumps(pattern, ensure_ascii=False)})"


def _approving_rules(text: str) -> list[str]:
    """The file is Starlark, which has Python's syntax. A rule that it computes is a ValueError."""
    try:
        calls = (node for node in ast.walk(ast.parse(text)) if isinstance(node, ast.Call))
        rules = (_arguments_of(x) for x in calls if getattr(x.func, "id", "") == "prefix_rule")
        return [
            _name_of(ast.literal_eval(rule["pattern"]))
            for rule in rules
            if ast.literal_eval(rule.get("decision", "'allow'")) not in ("prompt", "forbidden")
        ]
    except (SyntaxError, KeyError, TypeError, MemoryError) as error:  # The last: nested too deep.
        raise ValueError from error


def _arguments_of(call: ast.Call) -> dict[str | None, ast.expr]:
    named = {each.arg: each.value for each in call.keywords}
    return dict(zip(("pattern", "decision"), call.args, strict=False)) | named
