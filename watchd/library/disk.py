"""Writing files so that a crash leaves none half made, and comparing them. It all blocks."""

import errno
import glob
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress

from watchd.errors import ReadOnly, Unavailable
from watchd.providers.packing import Piece, chunks_of
from watchd.tail.blobs import open_blob

_STAGED = ".ccwatch-staged-"
_REFUSALS = (errno.EACCES, errno.EPERM, errno.EROFS)


@contextmanager
def explained(doing: str, tool: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        problem = f"Cannot {doing}: {error.strerror}" + f" ({error.filename})" * bool(
            error.filename
        )
        if error.errno in _REFUSALS:
            raise ReadOnly(
                f"{problem}. Check its permissions. From a sandbox, use the MCP tool {tool}."
            ) from error
        raise Unavailable(f"{problem}. Check the disk, and try again.") from error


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
    with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
        file.writelines(content)
        file.flush()
        os.fsync(file.fileno())


def sync_folder(path: str) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


@contextmanager
def staged(pieces: Sequence[Piece], folder: str) -> Iterator[dict[str, str]]:
    """Where each piece lies whole, under a name that no agent reads. Needs the library's lock."""
    if pieces:
        make_folder(folder)
    _sweep(folder)  # A process that was killed leaves its own.
    try:
        drafts = {x.path: f"{folder}/{_STAGED}{number}" for number, x in enumerate(pieces)}
        for piece in pieces:
            write_new(drafts[piece.path], piece.content)
        yield drafts
    finally:
        _sweep(folder)


def publish(drafts: dict[str, str]) -> list[str]:
    """The paths that were free. The first comes last, so a transcript has all that it needs."""
    for path in drafts:
        make_folder(os.path.dirname(path))
    added = [path for path in reversed(drafts) if _add(drafts[path], path)]
    for folder in set(map(os.path.dirname, added)):
        sync_folder(folder)
    return added[::-1]


def _add(draft: str, path: str) -> bool:
    try:
        os.link(draft, path)  # Unlike a rename, this never replaces a file.
    except OSError as error:
        if os.path.lexists(path):
            return False
        if error.errno not in (errno.EPERM, errno.ENOTSUP):
            raise
        os.rename(draft, path)  # The file system has no links.
    return True


def _sweep(folder: str) -> None:
    for path in glob.glob(f"{glob.escape(folder)}/{_STAGED}*"):
        os.unlink(path)
