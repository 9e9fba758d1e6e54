"""All that scripts and agents can rely on, one promise to a line."""

import re
from pathlib import Path

import click
from release.parts import all_settings, commands, name_of

from ccwatch_cli.output import Exit
from ccwatch_cli.web.app import ROUTES
from ccwatch_mcp.server import TOOLS
from watchd.errors import WatchError
from watchd.model import Condition, Outcome, State

ROOT = Path(__file__).parents[2]


def surface(answers):
    lines = {*_commands(), *_tools(), *_constants(), *_variables()}
    for answer in answers:
        lines |= {f"field {answer['kind']}: {path}" for path in _fields(answer["result"])}
    return lines


def gone(kept, answers):
    return sorted(set(kept.surface.read_text().splitlines()) - surface(answers))


def _commands():
    for context in commands():
        name = name_of(context)
        yield f"command {name}"
        arguments = [each for each in context.command.params if isinstance(each, click.Argument)]
        for parameter in context.command.params:
            is_argument = parameter in arguments
            for flag in [f"#{arguments.index(parameter) + 1}"] if is_argument else parameter.opts:
                choices = getattr(parameter.type, "choices", ())
                yield from _parameter(f"command {name} {flag}", parameter.required, choices)


def _tools():
    for name, tool in TOOLS.items():
        yield f"tool {name}"
        if tool.annotations.read_only_hint:
            yield f"tool {name} is read-only"
        schema = tool.arguments.input_schema()
        for argument, about in schema.get("properties", {}).items():
            required = argument in schema.get("required", ())
            yield from _parameter(f"tool {name} {argument}", required, about.get("enum", ()))


def _parameter(line, required, choices):
    yield line
    if not required:
        yield f"{line} is optional"
    yield from (f"{line} takes {choice}" for choice in choices)


def _constants():
    yield from (f"exit {code} {name}" for name, code in vars(Exit).items() if name.isupper())
    yield from (f"error {kind.code}" for kind in WatchError.__subclasses__())
    for kind in (Condition, Outcome, State):
        yield from (f"{kind.__name__.lower()} {each}" for each in kind)
    for route in ROUTES:
        path = re.sub("{.*?}", "*", route.path_format)
        yield from (f"route {method} {path}" for method in getattr(route, "methods", ["GET"]))
    yield from (f"setting {f'{each.table}.{each.key}'.lstrip('.')}" for each in all_settings())


def _variables():
    for package in ("cli", "mcp_server", "watchd"):
        for path in (ROOT / package).rglob("*.py"):
            names = re.findall(r'"(CCWATCH_\w+)"', path.read_text(encoding="utf-8"))
            yield from (f"variable {name}" for name in names)


def _fields(value, path=""):
    if isinstance(value, list):
        for each in value:
            yield from _fields(each, f"{path}[]")
    elif isinstance(value, dict):
        for key, each in value.items():
            yield f"{path}.{key}"
            yield from _fields(each, f"{path}.{key}")
