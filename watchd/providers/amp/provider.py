"""A folder of thread documents: an old Amp's own, or the one that `ccwatch sync` fills."""

import os
import re
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress

from watchd import next_steps
from watchd.model import Condition, Details
from watchd.providers.amp.decoder import AmpDecoder
from watchd.providers.amp.threads import THREAD_ID, ThreadSource, thread_in
from watchd.providers.kit.file_provider import FileIndexing, FileProvider
from watchd.providers.kit.readers.snapshots import SnapshotReader
from watchd.providers.parts.resuming import Resuming, Unresumable
from watchd.providers.parts.waiting import Waiting
from watchd.providers.reading import Reader, SizeAndTime
from watchd.tail.globs import globs_in
from watchd.tail.marks import Gap

_LAYOUT = re.compile(rf"(.+)/threads/({THREAD_ID.pattern})\.json", re.DOTALL)
_SNIFF_BYTES = 64
_LARGEST_STANDALONE_BYTES = 256 << 20


class Amp(FileProvider):
    """The provider for Amp. Each thread is one JSON document, which is written anew."""

    name = "amp"
    title = "Amp"
    transcript_folders = ("threads",)
    decoder = AmpDecoder

    def __init__(self, root: str, standalone_id: str | None = None) -> None:
        super().__init__(root, standalone_id)
        self.indexing = _AmpIndexing(self)
        self.waiting = _AmpWaiting(self)
        self.resuming = _AmpResuming(self)

    @classmethod
    def owner_of(cls, path: str) -> tuple[str, str] | None:
        found = _LAYOUT.fullmatch(path)
        return (found[1], found[2]) if found else None

    @classmethod
    def standalone_id_of(cls, path: str) -> str | None:
        with open(path, "rb") as file:
            start = file.read(_SNIFF_BYTES)
            too_large = os.fstat(file.fileno()).st_size > _LARGEST_STANDALONE_BYTES
            if too_large or path.endswith(".jsonl") or b"{" not in start:
                return None
            thread = thread_in(start + file.read())
        return str(thread["id"]) if thread else None

    def extent(self, session_id: str) -> SizeAndTime:
        return super().extent(session_id)._replace(seekable=False, is_rewritten=True)

    def reader(self, session_id: str) -> Reader:
        source = ThreadSource(lambda: self._existing_paths(session_id)[0])
        return SnapshotReader(self.decoder, source, lambda: source.details)

    def sidecar_details(self, session_id: str) -> Details:
        """The title is no message, and can change without one."""
        source = ThreadSource(lambda: self._existing_paths(session_id)[0])
        with suppress(Gap, OSError):
            source()
        return source.details


class _AmpIndexing(FileIndexing):
    has_ids_from_text = True

    def memory_patterns(self, directory: str | None) -> Iterable[str]:
        if directory:
            return globs_in(directory, "AGENTS.md", "AGENT.md")
        home, found, _ = self.provider.root.rpartition("/.local/share/")
        return globs_in(home, ".config/amp/AGENTS.md", ".config/AGENTS.md") if found else ()


class _AmpWaiting(Waiting[Amp]):
    def caveats(self, session_id: str, conditions: Collection[Condition]) -> Iterable[str]:
        if self.provider.is_fetched:
            yield (
                "this is a copy from Amp's server, so changes arrive only with `ccwatch sync`. "
                "Run that in a shell now and then while you wait"
            )
        elif not self.provider.is_standalone:
            yield (
                "only old versions of Amp write to this file. For a newer one, set "
                "`amp_enabled = true` in config.toml, run `ccwatch sync`, and arm again"
            )


class _AmpResuming(Resuming[Amp]):
    def command(self, session_id: str, *, fork: bool = False) -> Sequence[str]:
        if fork:
            raise Unresumable(
                f"No command is known that forks a thread of Amp. {next_steps.NO_FORK()}"
            )
        return "amp", "threads", "continue", session_id
