"""The identities of what was pruned. They lie outside the index, so its loss revives nothing."""

import errno
import os
from array import array
from collections.abc import Iterable
from pathlib import Path

from watchd.index.storage.entries import identity_of
from watchd.index.storage.schema import Document, Row, Table
from watchd.system import kernel
from watchd.util.digest import digest


def text_mark(at: float | None, text: str) -> int:
    """Identifies a message whose id has changed, as an offset does when a line above is edited."""
    return identity_of("text", at and float(at), text)


def marks_of(row: Row) -> list[int]:
    """The tombstones that keep the row from being indexed again."""
    if row.table is Table.TOOLS:
        return [row.identity]
    first = row.first_identity or row.identity
    return [row.identity, first, text_mark(row.at, row.text), text_mark(None, row.text)]


class Tombstones:
    """A file of 64-bit identities for each document of which something was pruned."""

    def __init__(self, index_folder: Path) -> None:
        self._folder = index_folder / "pruned"

    def of(self, document: Document) -> frozenset[int]:
        """Raises OSError if they are damaged, since to read on might bring pruned text back."""
        path = self._path(document.provider, document.name)
        try:
            return frozenset(array("q", path.read_bytes()))
        except (FileNotFoundError, NotADirectoryError):
            return frozenset()
        except ValueError:
            reason = (
                f"it lists what was pruned of {document.name}, and is damaged: "
                "put it back from a backup, or delete it and prune again"
            )
            raise OSError(errno.EBADMSG, reason, str(path)) from None

    @property
    def version(self) -> int:
        """It changes whenever one is added."""
        try:
            return self._folder.stat().st_mtime_ns
        except OSError:
            return 0

    def among(self, provider: str, names: Iterable[str]) -> list[str]:
        """Those of the named sessions that have tombstones."""
        files = set(os.listdir(self._folder)) if self.version else set()
        return [name for name in names if files and self._path(provider, name).name in files]

    def add(self, document: Document, identities: Iterable[int]) -> None:
        self._folder.mkdir(mode=0o700, exist_ok=True)
        path = self._path(document.provider, document.name)
        with (draft := path.with_suffix(".new")).open("wb") as file:
            array("q", sorted(self.of(document).union(identities))).tofile(file)
            file.flush()
            kernel.sync(file.fileno())
        draft.replace(path)

    def _path(self, provider: str, name: str) -> Path:
        return self._folder / digest(provider, name, size=16).hex()
