"""The record of what ``install`` wrote, by which ``uninstall`` takes back that and no more."""

import hashlib
from typing import Any, Self

import msgspec
from msgspec import UNSET, Struct

from watchd.errors import Unavailable
from watchd.install import files
from watchd.install.clients.base import Keys, McpClient
from watchd.settings.paths import Home
from watchd.util.text import shared_start


class WrittenSetting(Struct, omit_defaults=True):
    """One key that was set, or one item that was added to a list."""

    keys: Keys
    value: Any
    is_item: bool = False
    replaced: Any = UNSET


class Splice(Struct, array_like=True):
    """Undoes one edit. It holds only the replaced text, since the rest may have secrets."""

    start: int
    end: int
    earlier: str

    @classmethod
    def between(cls, old: str, new: str) -> Self:
        start = shared_start(old, new)
        shared_end = shared_start(old[start:][::-1], new[start:][::-1])
        return cls(start, len(new) - shared_end, old[start : len(old) - shared_end])

    def undo(self, text: str) -> str:
        return text[: self.start] + self.earlier + text[self.end :]


class Receipt(Struct, omit_defaults=True):
    """What ``install`` did to one file."""

    created: bool = False
    traces: list[WrittenSetting] = []
    #: The tables and lists that were made to hold the traces, outermost first.
    containers: list[Keys] = []
    #: Of the text as it was left. While the file still has it, ``splices`` restore every byte.
    digest: str = ""
    splices: list[Splice] = []


#: By the path of each file.
Receipts = dict[str, Receipt]


class InstallRecord(Struct):
    """The content of ``installed.json``."""

    #: By the path of the file that names the server.
    installs: dict[str, Receipts] = {}
    #: The folders that were made. Clients share some, so they are listed for all together.
    folders: list[str] = []

    @classmethod
    def load(cls, home: Home) -> Self:
        data = files.read(path := home.install_record)
        try:
            return cls() if data is None else msgspec.json.decode(data, type=cls)
        except msgspec.DecodeError as error:
            raise Unavailable(
                f"{path} is damaged ({error}). Move it aside: without it, `ccwatch uninstall` "
                "removes the entries that it recognises."
            ) from None

    def save(self, home: Home) -> None:
        content = msgspec.json.encode(self) if self.installs else None
        files.write(home.install_record, content, private=True)

    def receipts_of(self, client: McpClient) -> Receipts | None:
        return self.installs.get(str(client.server_file))

    def receipts_beside(self, client: McpClient) -> Receipts:
        """Those of all other clients. Several clients can read one skill."""
        others = (x for key, x in self.installs.items() if key != str(client.server_file))
        return {path: receipt for each in others for path, receipt in each.items()}


def digest_of(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()
