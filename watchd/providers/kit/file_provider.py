"""What agents that keep each session in files of its own have in common.

Unless a provider says otherwise, they are JSON lines that only grow.
"""

import os
import time
from collections import ChainMap
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, suppress
from functools import partial
from itertools import islice
from typing import Any, ClassVar, cast
from zlib import crc32

from watchd.model import GapReason
from watchd.providers.base import Provider
from watchd.providers.kit.decoding import Decoder, parse_object
from watchd.providers.kit.readers.jsonl import JsonlReader
from watchd.providers.parts.indexing import Indexing
from watchd.providers.reading import Reader, SizeAndTime
from watchd.tail.blobs import COMPRESSED_SUFFIX, open_blob
from watchd.tail.catalog import Catalog
from watchd.tail.chain import Chain, Part
from watchd.tail.lines import lines_between
from watchd.tail.marks import Gap
from watchd.tail.records import embedded_json, records_in, scrub
from watchd.util.wire import Json

_SNIFF_BYTES = 4 << 20
_SIDE_FILE_BYTES = 16 << 20
_BLOCK_BYTES = 256 << 10


class FileProvider(Provider):
    """Lists the files below ``transcript_folders``, and reads them with ``decoder``."""

    decoder: ClassVar[type[Decoder[Any]]]
    #: How many levels of folders lie between a transcript folder and its transcripts.
    depth: ClassVar[int] = 0
    #: The folders to list instead, each with its own depth, where one does not suit them all.
    depths: ClassVar[Mapping[str, int]] = {}

    def __init__(self, root: str, standalone_id: str | None = None) -> None:
        super().__init__(root, standalone_id)
        if standalone_id is None:
            self._catalog = self._new_catalog()
        else:
            plain = root.removesuffix(COMPRESSED_SUFFIX)
            paths = dict.fromkeys((plain, plain + COMPRESSED_SUFFIX), standalone_id)
            self._catalog = Catalog({os.path.dirname(root): 0}, paths.get)
        self.indexing = FileIndexing(self)

    def enters(self, folder: str) -> bool:
        """Whether a folder below a transcript folder is worth listing."""
        return True

    def _new_catalog(self) -> Catalog:
        return self._catalog_by(self.session_at)

    def _catalog_by(self, key_of: Callable[[str], str | None]) -> Catalog:
        depths = self.depths or dict.fromkeys(self.transcript_folders, self.depth)
        tops = {os.path.join(self.root, each).rstrip("/"): depths[each] for each in depths}
        return Catalog(tops, key_of, self.enters)

    def refresh(self, as_of: float, session_id: str | None = None) -> None:
        self._catalog.refresh(as_of)

    @property
    def files(self) -> Mapping[str, tuple[str, ...]]:
        return self._catalog.files

    @property
    def folders(self) -> frozenset[str]:
        return self._catalog.folders

    @property
    def unreadable(self) -> Sequence[OSError]:
        return self._catalog.unreadable

    def written_at(self, session_id: str) -> float:
        return newest_write(self.files.get(session_id, ()))

    def extent(self, session_id: str) -> SizeAndTime:
        paths = self.files.get(session_id, ())
        parts = [statuses_of(part.paths) for part in self.parts_of(paths)]
        # Only the longest copy of the last part may grow without changing the stamp.
        in_order = [x for copies in parts for x in sorted(copies, key=lambda x: x.st_size)]
        others = [each.st_ctime_ns for each in in_order[:-1]]
        return SizeAndTime(
            sum(max((copy.st_size for copy in copies), default=0) for copies in parts),
            max((copy.st_mtime for copy in in_order), default=0.0),
            seekable=not any(path.endswith(COMPRESSED_SUFFIX) for path in paths),
            changed_at=max((copy.st_ctime for copy in in_order), default=None),
            stamp=crc32(repr((others, [each.st_ino for each in in_order])).encode()),
        )

    def reader(self, session_id: str) -> Reader:
        parts = partial(self.existing_parts, session_id)
        return JsonlReader(self.decoder, parts, partial(self.sidecar_details, session_id))

    def existing_parts(self, session_id: str) -> Sequence[Part]:
        paths = self.files.get(session_id, ())
        if not (paths and all(map(os.path.exists, paths))):
            self.refresh(time.monotonic(), session_id)
            paths = self.files.get(session_id, ())
        if not paths and self.unreadable:  # It may be there all the same, so this is no gap.
            raise self.unreadable[0]
        return self.parts_of(paths) if paths else ()

    def _existing_paths(self, session_id: str) -> tuple[str, ...]:
        """For an agent whose sessions have one part."""
        if not (parts := self.existing_parts(session_id)):
            raise Gap(GapReason.DELETED)
        return parts[0].paths

    def parts_of(self, paths: tuple[str, ...]) -> Sequence[Part]:
        return [Part(0, paths)]


class FileIndexing(Indexing[FileProvider]):
    """What the index needs to know of sessions that are files."""

    def text_readers(self, session_id: str) -> Iterator[Reader]:
        yield (main := self.provider.reader(session_id))
        if not isinstance(main, JsonlReader):
            return
        for key, paths in self.provider.parts_of(self.provider.files.get(session_id, ())):
            # A file and its compressed twin hold the same.
            distinct = {path.removesuffix(COMPRESSED_SUFFIX): path for path in paths}.values()
            if len(distinct) > 1:
                for path in sorted(distinct, key=_length_of, reverse=True)[1:]:
                    yield JsonlReader(self.provider.decoder, partial(list, [Part(key, (path,))]))

    def checksum(self, session_id: str, stretch: range, start: int) -> int:
        first, end = stretch.start, stretch.stop
        with Chain(self.provider.existing_parts(session_id)) as chain:
            for blob in map(chain.blob, range(len(chain.parts))):
                for at in range(max(first, 0), min(end, blob.size), _BLOCK_BYTES):
                    start = crc32(blob.read(at, min(_BLOCK_BYTES, end - at)), start)
                first, end = first - blob.size, end - blob.size
        return start


def _length_of(path: str) -> int:
    with suppress(OSError), closing(open_blob(path)) as blob:
        return blob.size
    return 0


def merge_listings(*listings: Mapping[str, tuple[str, ...]]) -> Mapping[str, tuple[str, ...]]:
    """A view of several catalogues' ``files``. The last one's sessions are listed first."""
    return ChainMap(*cast("tuple[dict[str, tuple[str, ...]], ...]", listings))


def newest_write(paths: Iterable[str]) -> float:
    return max((status.st_mtime for status in statuses_of(paths)), default=0.0)


def statuses_of(paths: Iterable[str]) -> list[os.stat_result]:
    found = []
    for path in paths:
        with suppress(OSError):
            found.append(os.stat(path))
    return found


def leading_records(path: str, parse: Callable[[bytes], Any], count: int) -> list[Any]:
    """The first few readable records of a file, to tell its format by."""
    with closing(open_blob(path)) as blob:
        records = records_in(lines_between(blob, 0, min(blob.size, _SNIFF_BYTES)), parse)
        return list(islice((each.value for each in records if each.value is not None), count))


def first_object(path: str) -> Json:
    """The first readable line of a file of JSON lines. Empty if there is none."""
    return next(iter(leading_records(path, parse_object, 1)), {})


def text_in(path: str) -> str:
    """A small file that only adds to what is known. Empty if it cannot be read."""
    try:
        with closing(open_blob(path)) as blob:
            return decode_text(blob.read(0, min(blob.size, _SIDE_FILE_BYTES)))
    except OSError:
        return ""


def json_in(path: str) -> Any:
    return embedded_json(text_in(path))


def decode_text(value: object) -> str:
    """The text of a file or a column."""
    return scrub(value.decode("utf-8-sig", "replace")) if isinstance(value, bytes) else ""
