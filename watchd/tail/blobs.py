"""A transcript file as a run of bytes, whether it is stored plain or compressed."""

import errno
import os
import stat
import threading
from collections import OrderedDict
from contextlib import closing
from typing import ClassVar

from watchd.tail.inflated import DAMAGE, Inflated
from watchd.util.stat_key import StatKey, stat_key

COMPRESSED_SUFFIX = ".zst"
_SQLITE_MAGIC = b"SQLite format 3\0"
_KEPT_INFLATED = 4


class Blob:
    """An open file. ``size`` is fixed at opening, so that one read sees one state."""

    def __init__(self, path: str) -> None:
        self.path = path
        # O_NONBLOCK: opening a named pipe would otherwise wait for a writer.
        self._fd = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
        self._status = os.fstat(self._fd)
        if not stat.S_ISREG(self._status.st_mode):
            os.close(self._fd)
            raise OSError(errno.EINVAL, "Not a regular file", path)
        self.size = self._status.st_size
        self.modified_at = self._status.st_mtime

    @property
    def key(self) -> StatKey:
        return stat_key(self._status)

    def read(self, offset: int, length: int) -> bytes:
        return os.pread(self._fd, length, offset)

    def close(self) -> None:
        os.close(self._fd)


class CompressedBlob(Blob):
    """Offsets count decompressed bytes, so a mark holds across compression."""

    #: By path, each with its file's version. One can hold 20 MB.
    _recent: ClassVar[OrderedDict[str, tuple[object, Inflated]]] = OrderedDict()
    _guard = threading.Lock()

    def __init__(self, path: str) -> None:
        super().__init__(path)
        try:
            self._inflated = self._inflate()
        except (*DAMAGE, OSError) as error:
            self.close()
            raise self._damaged() from error
        self.size = self._inflated.size

    def read(self, offset: int, length: int) -> bytes:
        try:
            return self._inflated.read(self._fd, offset, length)
        except DAMAGE as error:
            raise self._damaged() from error

    @classmethod
    def forget_if_gone(cls, path: str) -> None:
        if path in cls._recent and not os.path.exists(path):
            with cls._guard:
                cls._recent.pop(path, None)

    def _inflate(self) -> Inflated:
        version = self.key
        known = self._recent.get(self.path)
        inflated = known[1] if known and known[0] == version else Inflated(self._fd)
        with self._guard:
            self._recent[self.path] = version, inflated
            self._recent.move_to_end(self.path)
            if len(self._recent) > _KEPT_INFLATED:
                self._recent.popitem(last=False)
        return inflated

    def _damaged(self) -> OSError:
        return OSError(errno.EILSEQ, "Unfinished or damaged zstd data", self.path)


def open_blob(path: str) -> Blob:
    if path.endswith(COMPRESSED_SUFFIX):
        return CompressedBlob(path)
    CompressedBlob.forget_if_gone(path + COMPRESSED_SUFFIX)  # A resume has unpacked it.
    return Blob(path)


def is_database(path: str) -> bool:
    with closing(Blob(path)) as blob:
        return blob.read(0, len(_SQLITE_MAGIC)) == _SQLITE_MAGIC
