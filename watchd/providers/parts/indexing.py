"""The optional part of a provider that only the index uses."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import ClassVar

from watchd.model import ToolCall
from watchd.providers.diffs import Edit, edits_in
from watchd.providers.parts.base import ProviderPart, ProviderT_co
from watchd.providers.reading import Reader
from watchd.tail.globs import globs_in


class Indexing(ProviderPart[ProviderT_co]):
    """All of a session's text, how to notice an edit of it, and where the memory files lie."""

    #: Its messages' ids are made from their text, so an edit changes them.
    has_ids_from_text: ClassVar[bool] = False
    #: The agent deletes the turns that it takes back, and nothing else of a session.
    deletes_rewound_turns: ClassVar[bool] = False
    #: Globs for the notes that the agent loads into every session, such as AGENTS.md.
    memory_in_root: ClassVar[tuple[str, ...]] = ()
    memory_in_directory: ClassVar[tuple[str, ...]] = ()
    #: What it writes in place of the middle of a long text, in a file that abridges those.
    omission: ClassVar[re.Pattern[str] | None] = None

    def text_readers(self, session_id: str) -> Iterator[Reader]:
        """A reader of all the session's text, then one of each shorter copy."""
        yield self.provider.reader(session_id)

    def edits_in(self, call: ToolCall) -> list[Edit]:
        """The changes to files that a call asks for."""
        return edits_in(call)

    def checksum(self, session_id: str, stretch: range, start: int) -> int:
        """Continue the CRC ``start`` over those bytes of a session whose extent is seekable."""
        return start

    @property
    def database_files(self) -> Sequence[str]:
        """The files that many sessions share, in which an edit can leave each extent as it was."""
        return ()

    def checksums(self) -> Mapping[str, int]:
        """One for each session in ``database_files``. It reads all of them."""
        return {}

    def side_files(self) -> dict[bytes, int]:
        """The path and change time of each file that holds a tool's output for a transcript."""
        return {}

    def is_side_file(self, path: str) -> bool:
        return False

    def sessions_naming(self, side_files: Collection[bytes]) -> Iterable[str]:
        """The sessions whose text includes one of those files. It may read many transcripts."""
        return ()

    def forget(self, session_id: str) -> None:
        """Drop what was parsed of the session for later readers, since it may have been edited."""
        return

    def names(self) -> Mapping[str, str]:
        """What the user has called sessions, where one file has that for all."""
        return {}

    def memory_patterns(self, directory: str | None) -> Iterable[str]:
        """Globs for the agent's memory files in a directory, or with None in its own folder."""
        if directory is None:
            return globs_in(self.provider.root, *self.memory_in_root)
        return globs_in(directory, *self.memory_in_directory)
