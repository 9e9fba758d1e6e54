"""Every request class, by the name of its operation. Importing this loads all of the API."""

from importlib import import_module

from watchd.api.request import Request

_SUBJECTS = "waits watches signals wakes live history maintenance anchors bookmarks hub".split()

OPERATIONS: dict[str, type[Request[object]]] = {
    each.operation: each
    for subject in _SUBJECTS
    for each in vars(import_module(f"watchd.api.{subject}")).values()
    if isinstance(each, type) and issubclass(each, Request) and each.operation
}
