"""Reading and replacing files that belong to somebody else."""

import codecs
import errno
import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from watchd.errors import InvalidArgument, ReadOnly, Unavailable
from watchd.system import kernel
from watchd.util.text import decode_utf8

#: The way to a value in a settings file: keys, and places in lists.
Route = Sequence[str | int]


class FileDraft:
    """A file's text while it is being changed, without the BOM and CRLF that saving puts back."""

    def __init__(self, path: Path, *, blank: bool = False) -> None:
        self.path = path
        self.original = None if blank else read(path)
        data = self.original or b""
        self._encoding = "utf-8-sig" if data.startswith(codecs.BOM_UTF8) else "utf-8"
        self._newline = "\r\n" if 0 < data.count(b"\r\n") == data.count(b"\n") else "\n"
        try:
            self.text = decode_utf8(data).replace(self._newline, "\n")
        except ValueError as error:
            raise InvalidArgument(
                f"{path} {error}, so it was left alone. Save it as UTF-8."
            ) from None
        self.exists = self.original is not None

    @property
    def content(self) -> bytes | None:
        """None for no file."""
        if not self.exists:
            return None
        try:
            return self.text.replace("\n", self._newline).encode(self._encoding)
        except UnicodeEncodeError:
            raise InvalidArgument(
                f"{self.path} cannot hold a path that is not UTF-8. Rename the folder in question."
            ) from None

    @property
    def is_changed(self) -> bool:
        return self.content != self.original

    def save(self, *, private: bool) -> None:
        if read(self.path) != self.original:
            raise Unavailable(f"Another program has just changed {self.path}. Try again.")
        write(self.path, self.content, private=private)


def read(path: Path) -> bytes | None:
    try:
        return path.read_bytes()
    except (FileNotFoundError, NotADirectoryError):
        return None
    except OSError as error:
        raise Unavailable(
            f"Cannot read {path}: {error.strerror}. Make it a file that you can read."
        ) from None


def write(path: Path, content: bytes | None, *, private: bool) -> None:
    """Whole or not at all. A link stays a link, and a file keeps its mode and its owner."""
    target = Path(os.path.realpath(path))
    try:
        if content is None:
            target.unlink(missing_ok=True)
        else:
            target.parent.mkdir(parents=True, exist_ok=True)
            _replace(target, content, 0o600 if private else 0o666)
    except OSError as error:
        raise unwritable(path, error) from None


def unwritable(path: Path, error: OSError) -> ReadOnly:
    return ReadOnly(
        f"Cannot write {path}: {error.strerror}. Run this outside any sandbox, or make the "
        "change yourself: --print shows it."
    )


def missing_folders(path: Path) -> list[Path]:
    """Those that writing ``path`` would make."""
    return [each for each in Path(os.path.realpath(path)).parents if not os.path.exists(each)]


def _replace(target: Path, content: bytes, mode_if_new: int) -> None:
    old = target.stat() if target.exists() else None
    if old and not (old.st_mode & 0o200 and os.access(target, os.W_OK)):
        raise PermissionError(errno.EACCES, "it is read-only")  # A rename would not ask.
    temporary = target.with_name(f".{target.name}.{os.urandom(4).hex()}.tmp")
    flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
    try:
        with open(os.open(temporary, flags, 0o600 if old else mode_if_new), "wb") as file:
            if old:
                with suppress(PermissionError):
                    os.fchown(file.fileno(), old.st_uid, old.st_gid)
                os.fchmod(file.fileno(), old.st_mode & 0o7777)
            file.write(content)
            file.flush()
            kernel.sync(file.fileno())
        temporary.replace(target)
    finally:
        temporary.unlink(missing_ok=True)
