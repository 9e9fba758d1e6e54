"""The identities of what was pruned. They lie outside the index, so its loss revives nothing."""

import os
from array import array
from collections.abc import Iterable
from pathlib import Path

from watchd.index.schema import Source
from watchd.model import digest


class Tombstones:
    def __init__(self, index_folder: Path) -> None:
        self._folder = index_folder / "pruned"

    def of(self, source: Source) -> frozenset[int]:
        try:
            return frozenset(array("q", self._path(source).read_bytes()))
        except (FileNotFoundError, NotADirectoryError):
            return frozenset()

    def add(self, source: Source, identities: Iterable[int]) -> None:
        self._folder.mkdir(mode=0o700, exist_ok=True)
        path = self._path(source)
        with (draft := path.with_suffix(".new")).open("wb") as file:
            array("q", sorted(self.of(source).union(identities))).tofile(file)
            file.flush()
            os.fsync(file)
        draft.replace(path)

    def _path(self, source: Source) -> Path:
        return self._folder / digest(source.provider, source.name, size=16).hex()
