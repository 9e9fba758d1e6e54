"""What a ``Catalog`` asks of the folders' watches. A process with no event loop has none."""

from abc import ABC, abstractmethod
from typing import ClassVar, NamedTuple

#: A device and an inode.
Identity = tuple[int, int]
#: A folder, and the name of one of its entries. An empty name stands for any.
Entry = tuple[str, str]


class JournalPosition(NamedTuple):
    """How much of which journal has been read."""

    journal: object
    length: int


class Journal(ABC):
    """The entries that have lately come or gone in watched folders."""

    #: The one whose queue is open in this process.
    current: ClassVar["Journal | None"] = None

    @abstractmethod
    def changes_since(
        self, last: JournalPosition | None
    ) -> tuple[JournalPosition, list[Entry] | None]:
        """The entries that may have come or gone. None if that is not known."""

    @abstractmethod
    def covers(self, folder: str, identity: Identity) -> bool:
        """Whether it will have each change to that folder, or the end of its watch."""
