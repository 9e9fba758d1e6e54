"""Noticing an edit to a side file: one in which an agent keeps a tool's oversized output.

The transcript stays as it was, so a note for each provider has the change time of every side file.
A new one needs nothing, since it is read with the record that names it.
"""

from collections.abc import Iterable
from contextlib import suppress

import msgspec

from watchd.discovery.isolation import ProviderErrors
from watchd.index.ingest.batches import WriteTarget
from watchd.index.storage.writing import mark_for_rereading
from watchd.model import digest
from watchd.providers.base import Provider
from watchd.tail.records import scrub


def check_side_files(target: WriteTarget, providers: Iterable[Provider]) -> None:
    """Mark for rereading the sessions whose side files were edited or removed."""
    for provider in providers:
        note = target.database.folder / f"side-files-{digest(provider.place, size=8).hex()}"
        known: dict[bytes, int] = {}
        with suppress(OSError, msgspec.DecodeError):
            known = msgspec.msgpack.decode(note.read_bytes(), type=dict[bytes, int])
        found, edited = known, list[str]()
        with ProviderErrors().of(provider):  # Listing its sessions reports such a fault.
            now = provider.side_files()
            changed = [path for path in known if known[path] != now.get(path)]
            found, edited = now, list(map(scrub, provider.sessions_naming(changed)))
        if edited:
            with target.writing() as db:
                for session_id in edited:
                    mark_for_rereading(db, "provider = ? AND name = ?", provider.name, session_id)
        if found != known and target.overlay is None:
            with suppress(OSError), target.database.write_lock():
                (draft := note.with_suffix(".new")).touch(0o600)
                draft.write_bytes(msgspec.msgpack.encode(found))
                draft.replace(note)
