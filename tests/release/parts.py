"""The commands and the settings, as the code has them."""

import inspect
import re
from typing import NamedTuple

import click

from ccwatch_cli.app import ccwatch
from watchd.settings import config
from watchd.settings.custom_agents import CustomAgent


class Setting(NamedTuple):
    #: Empty at the top of the file.
    table: str
    key: str
    #: None if it is required.
    default: object
    meaning: str


def commands(command=ccwatch, name="ccwatch", parent=None):
    """The context of each command, hidden ones included. A group comes before its own."""
    context = click.Context(command, parent, name, **command.context_settings)
    yield context
    if isinstance(command, click.Group):
        for each in command.list_commands(context):
            yield from commands(command.get_command(context, each), each, context)


def name_of(context):
    return f"{name_of(context.parent)} {context.info_name}" if context.parent else "ccwatch"


def all_settings():
    tables = {key: table for table, keys in config._KEYS.items() for key in keys}
    for key, default, meaning in _fields_of(config.Settings):
        if key != "agents":
            yield Setting(tables.get(key, ""), key, default, meaning)
    for field in _fields_of(CustomAgent):
        yield Setting("agents.NAME", *field)


def _fields_of(kind):
    """A field's meaning is the ``#:`` comment above it, which costs a command nothing to load."""
    comments = {
        name: " ".join(re.findall("#: (.*)", lines))
        for lines, name in re.findall(r"(?m)((?:^ +#: .*\n)+) +(\w+):", inspect.getsource(kind))
    }
    for name in kind._fields:
        yield name, kind._field_defaults.get(name), comments.get(name, "")
