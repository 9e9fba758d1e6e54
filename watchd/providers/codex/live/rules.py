"""The commands and MCP tools that Codex runs outside its sandbox with no prompt."""

import ast
import glob
import json
import tomllib
from collections.abc import Iterator

from watchd.providers.kit.decoding import dig
from watchd.providers.kit.json_fields import object_at
from watchd.providers.kit.shapes import checked_file

_SERVER = {
    "enabled": bool,
    "default_tools_approval_mode": str,
    "tools": {str: {"approval_mode": str}},
}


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


def _approving_rules(text: str) -> list[str]:
    """The file is Starlark, which has Python's syntax. A rule that it computes is a ValueError."""
    try:
        calls = (node for node in ast.walk(ast.parse(text)) if isinstance(node, ast.Call))
        rules = (_arguments_of(x) for x in calls if getattr(x.func, "id", "") == "prefix_rule")
        return [
            f"prefix_rule({json.dumps(ast.literal_eval(rule['pattern']), ensure_ascii=False)})"
            for rule in rules
            if ast.literal_eval(rule.get("decision", "'allow'")) not in ("prompt", "forbidden")
        ]
    except (SyntaxError, KeyError, TypeError, MemoryError) as error:  # The last: nested too deep.
        raise ValueError from error


def _arguments_of(call: ast.Call) -> dict[str | None, ast.expr]:
    named = {each.arg: each.value for each in call.keywords}
    return dict(zip(("pattern", "decision"), call.args, strict=False)) | named
