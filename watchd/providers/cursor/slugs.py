"""The directory for which a folder under ``projects`` is named."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress

from watchd.providers.kit.file_provider import json_in
from watchd.providers.kit.json_fields import string_at
from watchd.system import kernel

_PUNCTUATION = re.compile(r"[^A-Za-z0-9]+")


def directory_of(project: str) -> str | None:
    """A dash may have been a slash or not, so only a directory that alone fits is believed."""
    slug = os.path.basename(project)
    trusted = string_at(json_in(f"{project}/.workspace-trusted"), "workspacePath")
    if os.path.isabs(trusted):
        return trusted
    fitting = {kernel.real_path(path): path for path in _paths_fitting("/", slug)}
    return fitting.popitem()[1] if len(fitting) == 1 else None


def _paths_fitting(folder: str, slug: str) -> Iterator[str]:
    words = slug.split("-")
    starts = ("-".join(words[: count + 1]) for count in range(len(words)))
    spellings = {name: name for name in starts}
    with suppress(OSError):
        for name in os.listdir(folder):
            spellings.setdefault(name, _PUNCTUATION.sub("-", name).strip("-"))
    for name, spelt in spellings.items():
        if spelt and f"{slug}-".startswith(f"{spelt}-"):
            path, rest = os.path.join(folder, name), slug[len(spelt) + 1 :]
            if os.path.isdir(path):
                yield from _paths_fitting(path, rest) if rest else [path]
