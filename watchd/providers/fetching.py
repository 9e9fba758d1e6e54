"""Copying sessions from agents' servers. Only the shell does it. Standard library only."""

from importlib import import_module
from typing import NamedTuple

from watchd.agents import AGENTS
from watchd.settings.config import Settings
from watchd.settings.paths import Home


class Fetched(NamedTuple):
    """What came of fetching one agent's sessions."""

    #: How many sessions were new or had changed.
    copied: int
    #: What went wrong, each with what to do. A fetcher raises nothing for a server's faults.
    warnings: list[str]


def fetch_all(home: Home, *, force: bool = False) -> dict[str, Fetched]:
    """By agent, for those that are turned on. The others' modules are not even imported."""
    settings, results = Settings.load(home), {}
    for name, agent in AGENTS.items():
        if agent.fetching and agent.own_root and getattr(settings, agent.fetching[0]):
            module, _, function = agent.fetching[1].partition(":")
            fetch = getattr(import_module(f"watchd.providers.{module}"), function)
            results[name] = fetch(home.path / agent.own_root, force=force)
    return results
