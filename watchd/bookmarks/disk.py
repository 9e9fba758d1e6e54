"""Writing files so that a crash leaves none half made, and comparing them. It all blocks."""

import errno
import os
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from hashlib import sha256

from msgspec import Struct

from watchd.errors import ReadOnly, Unavailable
from watchd.providers.parts.files import chunks_of
from watchd.system import kernel
from watchd.tail.blobs import open_blob

_REFUSALS = (errno.EACCES, errno.EPERM, errno.EROFS)


class FileDigest(Struct, frozen=True):
    """What a saved file must hold."""

    size: int
    sha256: str


@contextmanager
def translate_errors(doing: str, tool: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        where = f" ({error.filename})" if error.filename else ""
        problem = f"Cannot {doing}: {error.strerror}{where}"
        if error.errno in _REFUSALS:
            raise ReadOnly(
                f"{problem}. Check its permissions. From a sandbox, use the MCP tool {tool}."
            ) from error
        raise Unavailable(f"{problem}. Check the disk, and try again.") from error


def digest_of(path: str, most: int | None = None) -> FileDigest:
    content, size = sha256(), 0
    for chunk in chunks_of(path):
        content.update(chunk := chunk if most is None else chunk[: most - size])
        size += len(chunk)
    return FileDigest(size, content.hexdigest())


def size_of(path: str) -> int:
    with closing(open_blob(path)) as blob:
        return blob.size


def continues(path: str, start: str) -> bool:
    """Whether a file begins with all that another holds, either of them compressed or not."""
    with closing(open_blob(path)) as blob:
        offset = 0
        for chunk in chunks_of(start, inflate=True):
            if blob.read(offset, len(chunk)) != chunk:
                return False
            offset += len(chunk)
    return True


def make_folder(path: str) -> None:
    """Unlike ``os.makedirs``, closes every level to other users, and makes it last."""
    if not os.path.isdir(path):
        make_folder(parent := os.path.dirname(path))
        with suppress(FileExistsError):
            os.mkdir(path, 0o700)
        sync_folder(parent)


def write_new(path: str, content: Iterable[bytes]) -> None:
    _write(path, content, os.O_EXCL)


def extend(path: str, content: Iterable[bytes]) -> None:
    _write(path, content, os.O_APPEND)


def write_whole(path: str, content: Iterable[bytes]) -> None:
    """In place of any that is there. For the library's own files, under its lock."""
    make_folder(folder := os.path.dirname(path))
    _write(draft := f"{folder}/.draft", content, os.O_TRUNC)
    os.rename(draft, path)
    sync_folder(folder)


def _write(path: str, content: Iterable[bytes], mode: int) -> None:
    with open(os.open(path, os.O_WRONLY | os.O_CREAT | mode, 0o600), "wb") as file:
        file.writelines(content)
        file.flush()
        kernel.sync(file.fileno())


def sync_folder(path: str) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        kernel.sync(descriptor)
    finally:
        os.close(descriptor)
