"""The agents that a user describes under ``[agents.NAME]``. Standard library only."""

import os
import re
from typing import Any, NamedTuple

from watchd.agents import AGENTS
from watchd.errors import InvalidArgument, quoted

_FORMATS = ("generic", *AGENTS)
_COMMON = ("sessions", "format", "memory")


class CustomAgent(NamedTuple):
    """One ``[agents.NAME]`` table. `make docs` puts each field's comment in the manual."""

    #: Globs that begin with `/` or `~`. `**` goes up to 8 folders deep.
    sessions: tuple[str, ...]
    #: `"generic"`, or the name of a provider. Only the first takes the keys from `role_field` on.
    format: str = "generic"
    #: Globs of memory files. A relative one is looked for in each session's directory.
    memory: tuple[str, ...] = ()
    #: Holds `user_role`, `assistant_role` or `tool`. Other lines are ignored.
    role_field: str = "role"
    #: Holds a string, or a list of blocks with `text`.
    text_field: str = "text"
    #: Holds ISO 8601, or Unix seconds or milliseconds.
    time_field: str = "timestamp"
    #: Holds the session's directory.
    cwd_field: str = "cwd"
    #: The role of a prompt.
    user_role: str = "user"
    #: The role of a reply.
    assistant_role: str = "assistant"
    #: Marks a turn's end. Without it, only `message` and `phrase` can be waited for.
    end_field: str = ""
    #: What `end_field` holds on a line that ends a turn.
    end_value: str | bool | int = True


def parse_custom_agents(tables: object, file: object) -> tuple[tuple[str, CustomAgent], ...]:
    if not (isinstance(tables, dict) and all(isinstance(each, dict) for each in tables.values())):
        raise InvalidArgument(f"agents in {file} is misshapen. Begin each with [agents.NAME].")
    for name in tables:
        if name in AGENTS or not re.fullmatch("[a-z0-9][a-z0-9_-]{0,31}", name):
            raise InvalidArgument(
                f"[agents.{quoted(name, 40)}] in {file} needs another name: up to 32 small "
                f"letters, digits, - and _, and none of {', '.join(AGENTS)}."
            )
    return tuple((name, _parse_agent(name, table, file)) for name, table in tables.items())


def _parse_agent(name: str, table: dict[str, Any], file: object) -> CustomAgent:
    def mistake(key: str, what: str) -> InvalidArgument:
        return InvalidArgument(f"agents.{name}.{key} in {file} {what}.")

    chosen = table.get("format", "generic")
    if chosen not in _FORMATS:
        raise mistake("format", f"is {quoted(chosen)}. Use one of: {', '.join(_FORMATS)}")
    allowed, fields = CustomAgent._fields if chosen == "generic" else _COMMON, dict(table)
    for key, value in table.items():
        if key not in allowed:
            key = quoted(key).strip("'")
            raise mistake(key, f"is no key of the {chosen} format. Use: {', '.join(allowed)}")
        if key in ("sessions", "memory"):
            globs = [value] if isinstance(value, str) else value
            if not (isinstance(globs, list) and all(map(_is_text, globs))):
                raise mistake(key, 'is no list of globs. Write it as ["~/folder/*.jsonl"]')
            fields[key] = tuple(os.path.normpath(os.path.expanduser(each)) for each in globs)
        elif not (_is_text(value) or (key == "end_value" and isinstance(value, int))):
            raise mistake(key, f"is {quoted(value)}. Write a name in quotes")
    if not (fields.get("sessions") and all(map(os.path.isabs, fields["sessions"]))):
        raise mistake("sessions", 'needs globs that begin with / or ~, as ["~/folder/*.jsonl"]')
    return CustomAgent(**fields)


def _is_text(value: object) -> bool:
    return isinstance(value, str) and bool(value.strip()) and "\0" not in value
