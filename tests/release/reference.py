"""Writes docs/reference-*.md, and the table in docs/providers.md, from the code: `make docs`."""

import inspect
import json
import re
from dataclasses import MISSING
from pathlib import Path
from typing import get_args

import click
from release.parts import all_settings, commands, name_of
from release.provider_table import with_table

from ccwatch_cli.options import COUNT
from ccwatch_mcp.server import TOOLS
from watchd import Client
from watchd.api.operations import OPERATIONS, arguments_of
from watchd.api.request import MAX_COUNT

DOCS = Path(__file__).parents[2] / "docs"
PROVIDERS = DOCS / "providers.md"
_NOTICE = "<!-- `make docs` writes this page from the code. Edit the code. -->"


def pages():
    kinds = {"commands": _commands, "tools": _tools, "python": _methods, "settings": _settings}
    return {
        DOCS / f"reference-{kind}.md": "\n\n".join(filter(None, [_NOTICE, *blocks()])) + "\n"
        for kind, blocks in kinds.items()
    }


def _commands():
    yield "# Commands"
    yield (
        "Every command takes `--help`, and `ccwatch --version` gives the version. "
        "[Waiting](waiting.md) says how to [name a SESSION](waiting.md#naming-a-session), "
        "and lists the [exit codes](waiting.md#exit-codes)."
    )
    shown = [each for each in commands() if each.parent and not each.command.hidden]
    yield " · ".join(_link(each.info_name, name_of(each)) for each in shown if _is_top(each))
    for context in shown:
        command, name = context.command, name_of(context)
        yield f"{'##' if _is_top(context) else '###'} `{name}`"
        yield _block(" ".join([name, *command.collect_usage_pieces(context)]))
        paragraphs = inspect.cleandoc(command.help).split("\n\n")
        for paragraph in filter(None, (*paragraphs, command.epilog)):
            verbatim = paragraph.startswith("\b")
            yield _block(paragraph.lstrip("\b\n")) if verbatim else _prose(paragraph)
        options = [x for x in command.params if isinstance(x, click.Option) and not x.hidden]
        yield _table(("Option", "Default", "Effect"), [_option(x, context) for x in options])


def _is_top(context):
    return context.parent.parent is None


def _option(option, context):
    usage, default = option.get_help_record(context)[0], option.to_info_dict()["default"]
    notes = [option.help or ""]
    if option.multiple and "repeated" not in notes[0]:
        notes.append("May be repeated.")
    if isinstance(option.type, click.IntRange) and option.type.max and option.type is not COUNT:
        notes.append(f"From {option.type.min or 0:,} to {option.type.max:,}.")
    shows_default = default not in (None, "", ()) and not option.is_flag
    return f"`{usage}`", f"`{default}`" if shows_default else "", _prose(" ".join(notes))


def _tools():
    yield "# MCP tools"
    yield (
        "Each is given as a model sees it, with the limits of its numbers. "
        "[MCP](mcp.md) describes the results and the server."
    )
    yield " · ".join(_link(name, name) for name in TOOLS)
    for name, tool in TOOLS.items():
        schema, hints = tool.arguments.input_schema(), tool.annotations
        effect = "destructive" if hints.destructive_hint else "as only adding"
        yield f"## `{name}`"
        yield _prose(tool.description)
        yield (
            f"It is marked {'read-only' if hints.read_only_hint else effect}"
            f"{', and safe to repeat' if hints.idempotent_hint else ''}."
        )
        rows = [
            (
                f"`{argument}`",
                _type_of(about),
                "required" if argument in schema.get("required", ()) else _value(about, "default"),
                _prose(about["description"]),
            )
            for argument, about in schema.get("properties", {}).items()
        ]
        yield _table(("Argument", "Type", "Default", "Meaning"), rows)


def _methods():
    yield "# Python methods"
    yield (
        "[Python](python.md) shows the client in use. Each result is a TypedDict of `watchd.api`, "
        "and a key with a `?` may be absent."
    )
    names = [name for name in OPERATIONS if name in dir(Client)]
    yield " · ".join(_link(name, name) for name in names)
    for name in names:
        request, method = OPERATIONS[name], getattr(Client(in_process=True), name)
        result = get_args(request.__orig_bases__[0])[0]
        keys = (f"`{x}{'?' * (x in result.__optional_keys__)}`" for x in result.__annotations__)
        described, given = arguments_of(request), inspect.signature(method).parameters
        positional = [x for x, about in given.items() if about.kind is not about.KEYWORD_ONLY]
        yield f"## `{name}`"
        yield _block(f"client.{name}({', '.join([*positional, '...'])}) -> {result.__name__}")
        yield _prose(method.__doc__.replace("``", "`"))
        rows = [_argument(key, each) for key, each in described.items() if key in given]
        yield _table(("Argument", "Default", "Meaning"), rows)
        yield f"The result has {', '.join(keys)}."


def _argument(name, argument):
    text, least, most = argument.about
    default = "required" if argument.default is MISSING else f"`{argument.default!r}`"
    limits = f" From {least:,} to {most:,}." if most and most < MAX_COUNT else ""
    return f"`{name}`", default, _prose(text + limits)


def _type_of(schema):
    if "enum" in schema:
        return ", ".join(f"`{each}`" for each in schema["enum"])
    if "anyOf" in schema:
        return " or ".join(map(_type_of, schema["anyOf"]))
    if "minimum" in schema and "maximum" in schema:
        return f"{schema['minimum']:,} to {schema['maximum']:,}"
    return f"list of {_type_of(schema['items'])}s" if "items" in schema else schema["type"]


def _value(schema, key):
    return f"`{json.dumps(schema[key])}`" if key in schema else ""


def _settings():
    yield "# Settings"
    yield (
        "These are the keys of `~/.ccwatch/config.toml`. "
        "[Set-up](setup.md#settings-and-environment) says when they are read, "
        "and lists the environment variables."
    )
    tables = {"": []}
    for table, key, default, meaning in all_settings():
        assert meaning, f"The setting {key} has no meaning. Put a `#:` comment above its field."
        tables.setdefault(table, []).append((f"`{key}`", _default(default), meaning))
    for table, rows in tables.items():
        yield f"## `[{table}]`" if table else "## Above the first table"
        yield _table(("Key", "Default", "Meaning"), rows)


def _default(value):
    if value is None:
        return "required"
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return "" if value in ("", ()) else f"`{json.dumps(value)}`"


def _link(text, heading):
    return f"[`{text}`](#{heading.replace(' ', '-')})"


def _block(text):
    return f"```text\n{text}\n```"


def _prose(text):
    """Help is plain text, but for its code spans."""
    one_line = " ".join(text.split())
    return re.sub(r"(`[^`]*`)|([*<~\\])", lambda found: found[1] or f"\\{found[2]}", one_line)


def _table(header, rows):
    """Without the columns that would be empty."""
    rule = ["---"] * len(header)
    kept = [at for at in range(len(header)) if any(row[at] for row in rows)]
    lines = ([row[at].replace("|", r"\|") for at in kept] for row in (header, rule, *rows))
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines) if rows else ""


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text, encoding="utf-8")
    PROVIDERS.write_text(with_table(PROVIDERS.read_text(encoding="utf-8")), encoding="utf-8")
