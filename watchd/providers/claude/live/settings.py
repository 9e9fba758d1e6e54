"""The settings of one running Claude Code, from its files and its command line."""

import glob
import math
import os
from collections.abc import Iterator
from itertools import pairwise, takewhile
from typing import Any, NamedTuple

from watchd.providers.kit.decoding import dig
from watchd.providers.kit.shapes import Damaged, checked_file, fits
from watchd.tail.records import embedded_json
from watchd.util.projects import project_of
from watchd.util.stat_key import key_at

FLAG = "--settings"
BYPASS = "bypassPermissions"
MANAGED_FOLDERS = "/etc/claude-code", "/Library/Application Support/ClaudeCode"
_STRICTNESS = "accept", "hold", "refuse"
_RIGHTS = {
    "permissions": {
        "defaultMode": str,
        "allow": [str],
        "ask": [str],
        "deny": [str],
        "additionalDirectories": [str],
    },
    "sandbox": {
        "enabled": bool,
        "autoAllowBashIfSandboxed": bool,
        "allowUnsandboxedCommands": bool,
        "filesystem": {"allowWrite": [str]},
        "network": {"allowedDomains": [str]},
    },
}


class Layer(NamedTuple):
    """One source of settings."""

    #: A file's path, or the flag.
    source: str
    #: None for a file that cannot be read.
    values: object
    #: It lies in the project, so it may have come with a repository.
    is_in_project: bool = False


class ClaudeSettings:
    """``layers`` has the one that takes precedence first."""

    def __init__(
        self, root: str, directory: str, arguments: list[str], started_at: float = math.inf
    ) -> None:
        self.directory, self._started_at = directory, started_at
        self.user_file = os.path.join(root, "settings.json")
        self.arguments = list(takewhile(lambda word: word != "--", arguments))
        self.layers = list(self._read())

    @property
    def is_damaged(self) -> bool:
        """The process may still go by what a damaged file said when it was last sound."""
        return not all(fits(layer.values, _RIGHTS) for layer in self.layers)

    @property
    def given_mode(self) -> str | None:
        """The permission mode that its command line names."""
        if "--dangerously-skip-permissions" in self.arguments:
            return BYPASS
        return next(iter(self.option("--permission-mode")), None)

    def option(self, *names: str) -> list[str]:
        """The words that follow those options, up to the next option."""
        values, is_named = [], False
        for word in self.arguments:
            if word.startswith("-"):
                name, has_value, value = word.partition("=")
                is_named = name in names and not has_value
                values += [value] if name in names and has_value else []
            elif is_named:
                values.append(word)
        return values

    def value(self, *keys: str) -> Any:
        values = (dig(layer.values, *keys) for layer in self.layers)
        return next((each for each in values if each is not None), None)

    def merged(self, *keys: str) -> list[str]:
        """The lists of all layers add up."""
        lists = (dig(layer.values, *keys) for layer in self.layers)
        return [x for each in lists if isinstance(each, list) for x in each if isinstance(x, str)]

    def inbound(self) -> tuple[str, str] | None:
        """The `crossSessionInbound` in force, and its source. A project can only tighten it."""
        given = [
            (value, layer)
            for layer in self.layers
            if (value := dig(layer.values, "crossSessionInbound")) in _STRICTNESS
        ]
        own = [(value, layer.source) for value, layer in given if not layer.is_in_project][:1]
        tighter = [(x, layer.source) for x, layer in given if layer.is_in_project and x != "accept"]
        return max(own + tighter, key=lambda each: _STRICTNESS.index(each[0]), default=None)

    def _read(self) -> Iterator[Layer]:
        for folder in MANAGED_FOLDERS:
            parts = sorted(glob.glob(f"{folder}/managed-settings.d/*.json"), reverse=True)
            yield from _files(*parts, f"{folder}/managed-settings.json")
        for flag, following in pairwise([*self.arguments, ""]):
            name, has_value, value = flag.partition("=")
            if name == FLAG:
                yield from self._given(value if has_value else following)
        chosen = self.option("--setting-sources")
        sources = chosen[0].split(",") if chosen else ("local", "project", "user")
        if "local" in sources:  # It is kept at the top of the repository, for all its work trees.
            folders = dict.fromkeys((project_of(self.directory), self.directory))
            paths = (f"{folder}/.claude/settings.local.json" for folder in folders)
            yield from _files(*paths, is_in_project=True)
        if "project" in sources:
            yield from _files(f"{self.directory}/.claude/settings.json", is_in_project=True)
        if "user" in sources:
            yield from _files(self.user_file)

    def _given(self, given: str) -> Iterator[Layer]:
        """The process goes by what a file said at its start, which is lost once that changes."""
        if isinstance(inline := embedded_json(given), dict):
            yield Layer(FLAG, inline)
            return
        path = os.path.join(self.directory, given)
        layers = [Layer(FLAG, each.values) for each in _files(path)]
        yield from layers
        if not (layers and (key := key_at(path)) and key.changed_ns / 1e9 <= self._started_at):
            yield Layer(FLAG, None)


def _files(*paths: str, is_in_project: bool = False) -> Iterator[Layer]:
    for path in filter(os.path.isfile, paths):
        try:
            yield Layer(path, checked_file(path, dict) or {}, is_in_project)
        except Damaged:
            yield Layer(path, None, is_in_project)
