"""A transcript file as a run of bytes, whether it is stored plain or compressed."""

import errno
import os
import stat
import sys
from functools import lru_cache
from typing import NamedTuple

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

COMPRESSED_SUFFIX = ".zst"
_WINDOW_BYTES = 4 << 20  # Arming reads no further back, so it decompresses only once.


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

    def read(self, offset: int, length: int) -> bytes:
        return os.pread(self._fd, length, offset)

    def close(self) -> None:
        os.close(self._fd)


class CompressedBlob(Blob):
    """Offsets count decompressed bytes, so a mark holds across compression."""

    def __init__(self, path: str) -> None:
        super().__init__(path)
        try:
            self._survey = _survey(path, self._status.st_size, self._status.st_ctime_ns)
        except (zstd.ZstdError, EOFError) as error:
            super().close()
            raise OSError(errno.EILSEQ, "Unfinished or damaged zstd data", path) from error
        self.size = self._survey.size
        self._stream = zstd.ZstdFile(open(self._fd, "rb", closefd=False))  # noqa: SIM115

    def read(self, offset: int, length: int) -> bytes:
        size, head, tail = self._survey
        if offset + length <= len(head):
            return head[offset : offset + length]
        if (start := offset - (size - len(tail))) >= 0:
            return tail[start : start + length]
        self._stream.seek(offset)
        return self._stream.read(length)

    def close(self) -> None:
        self._stream.close()
        super().close()


class _Survey(NamedTuple):
    size: int
    head: bytes
    tail: bytes


@lru_cache(maxsize=4)
def _survey(path: str, *_version: int) -> _Survey:
    """One pass gives the size, and both ends, which are all that most reads want."""
    with zstd.ZstdFile(path) as stream:
        previous, last = b"", stream.read(_WINDOW_BYTES)
        head, size = last[: _WINDOW_BYTES // 2], len(last)
        while chunk := stream.read(_WINDOW_BYTES):
            previous, last, size = last, chunk, size + len(chunk)
    return _Survey(size, head, previous + last)


def open_blob(path: str) -> Blob:
    return CompressedBlob(path) if path.endswith(COMPRESSED_SUFFIX) else Blob(path)
