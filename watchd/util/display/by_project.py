"""Sessions of several machines, by project. Standard library only."""

from collections.abc import Mapping
from typing import Any, TypeVar

S = TypeVar("S", bound=Mapping[str, Any])


def by_project(sessions: list[S]) -> list[S]:
    """Each project where its first session was. Those of one machine stay as they are."""
    return [each for group in project_groups(sessions) for each in group]


def project_groups(sessions: list[S]) -> list[list[S]]:
    groups: dict[object, list[S]] = {}
    for each in sessions:
        key = "host" in each and (each["project_key"] or (each["host"], each["project"]))
        groups.setdefault(key, []).append(each)
    return list(groups.values())
