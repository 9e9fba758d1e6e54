"""Every request class by its operation, and their arguments. Importing this loads all the API."""

from dataclasses import fields
from functools import cache
from importlib import import_module
from typing import NamedTuple, get_args

from watchd.api.request import About, Request

_SUBJECTS = """
    waits watches signals messages questions workers wakes
    live history admin.maintenance anchors bookmarks admin.hub
""".split()

OPERATIONS: dict[str, type[Request[object]]] = {
    each.operation: each
    for subject in _SUBJECTS
    for each in vars(import_module(f"watchd.api.{subject}")).values()
    if isinstance(each, type) and issubclass(each, Request) and each.operation
}


class Argument(NamedTuple):
    """A described field of a request, from which schemas and the reference are made."""

    type: object
    #: ``dataclasses.MISSING`` if the argument is required.
    default: object
    about: About


@cache
def arguments_of(kind: type) -> dict[str, Argument]:
    """Of a request class. Its own come first, and then those that it shares with others."""
    own = kind.__annotations__
    return {
        each.name: Argument(parts[0], each.default, parts[1])
        for each in sorted(fields(kind), key=lambda each: each.name not in own)
        if (parts := get_args(each.type)) and isinstance(parts[-1], About)
    }
