"""Sessions of several machines, by project. Standard library only."""

from typing import Any


def by_project(sessions: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Each project where its first session was. Those of one machine stay as they are."""
    return [each for group in project_groups(sessions) for each in group]


def project_groups(sessions: list[dict[str, Any]]) -> list[list[dict[str, Any]]]:
    groups: dict[object, list[dict[str, Any]]] = {}
    for each in sessions:
        key = "host" in each and (each["project_key"] or (each["host"], each["project"]))
        groups.setdefault(key, []).append(each)
    return list(groups.values())
