"""Every request class, by the name of its operation. Importing this loads all of the API."""

from types import ModuleType

from watchd.api import (
    anchors,
    bookmarks,
    history,
    hub,
    live,
    maintenance,
    signals,
    waits,
    wakes,
    watches,
)
from watchd.api.request import Request

_SUBJECTS: tuple[ModuleType, ...] = (
    waits,
    watches,
    signals,
    wakes,
    live,
    history,
    maintenance,
    anchors,
    bookmarks,
    hub,
)

OPERATIONS: dict[str, type[Request[object]]] = {
    each.operation: each
    for subject in _SUBJECTS
    for each in vars(subject).values()
    if isinstance(each, type) and issubclass(each, Request) and "operation" in vars(each)
}
