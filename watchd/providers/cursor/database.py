"""The CLI's ``store.db``: messages as JSON blobs, and a root blob that lists them in order."""

import errno
import sqlite3
from contextlib import suppress
from typing import NamedTuple

from watchd.providers.cursor.chat import Chat, ChatRecord
from watchd.providers.kit.file_provider import decode_text
from watchd.providers.kit.json_fields import object_at, string_at
from watchd.providers.kit.mirrored.copies import Copy, Listing, directory_at
from watchd.providers.kit.readers import foreign_db
from watchd.providers.kit.readers.protobuf import Fields
from watchd.tail.records import embedded_json
from watchd.util.wire import Json

_MESSAGE_IDS, _WORKSPACE = 1, 9


class ChatHead(NamedTuple):
    """A database's description of its chat, and its root blob."""

    meta: Json
    #: None while there is no root blob.
    root: Fields | None

    @property
    def directory(self) -> str | None:
        stated = string_at(self.meta, "workspacePath")
        return stated or (directory_at(self.root.text(_WORKSPACE)) if self.root else None)


def head_of(path: str) -> ChatHead:
    """Empty if it cannot be read. Reading the messages says why."""
    with suppress(OSError, ValueError):
        return foreign_db.read(path, _head_in)
    return ChatHead({}, None)


def _head_in(database: sqlite3.Connection) -> ChatHead:
    if not {"meta", "blobs"} <= foreign_db.tables_in(database):  # It has only just been made.
        return ChatHead({}, None)
    row = database.execute("SELECT value FROM meta WHERE key = '0'").fetchone()
    text = decode_text(row and row[0])
    with suppress(ValueError):
        text = decode_text(bytes.fromhex(text))
    if text and not isinstance(embedded_json(text), dict):
        raise ValueError("Its description is no JSON object.")
    meta = object_at(embedded_json(text))
    root = _blob(database, string_at(meta, "latestRootBlobId"))
    return ChatHead(meta, None if root is None else Fields(root))


def _blob(database: sqlite3.Connection, blob_id: str) -> bytes | None:
    row = database.execute("SELECT data FROM blobs WHERE id = ?", (blob_id,)).fetchone()
    return row[0] if row and isinstance(row[0], bytes) else None


class ChatDatabase(Copy[ChatRecord]):
    """A chat's copy in SQLite. It parses only the messages that are new."""

    def _forget(self) -> None:
        self._chat = Chat()
        self._ids: list[str] = []
        self._missing: set[str] = set()

    def _catch_up(self) -> Listing[ChatRecord]:
        try:
            ids, blobs = foreign_db.read(self.path, self._read_blobs)
        except ValueError as error:
            raise OSError(errno.EILSEQ, f"It holds no chat. {error}", self.path) from error
        if not (known := len(ids) - len(blobs)):
            self._forget()
        self._ids = ids
        for blob_id, blob in zip(ids[known:], blobs, strict=True):
            if blob is None:
                self._missing.add(blob_id)
            elif isinstance(message := embedded_json(decode_text(blob)), dict):
                model = string_at(message, "providerOptions", "cursor", "modelName")
                self._chat.add(string_at(message, "role"), message.get("content"), model)
            else:
                self._chat.add_damage()
        return Listing(list(self._chat.items))

    def _read_blobs(self, database: sqlite3.Connection) -> tuple[list[str], list[bytes | None]]:
        """Every message's id, and the blobs of those that are yet to be parsed."""
        if (root := _head_in(database).root) is None:
            return self._ids, []
        ids, known = [each.hex() for each in root.repeated(_MESSAGE_IDS)], len(self._ids)
        if ids[:known] != self._ids or any(_blob(database, each) for each in self._missing):
            known = 0
        return ids, [_blob(database, each) for each in ids[known:]]
