"""One save of a session: its files, and the manifest that says what they must hold.

Only a file that the manifest lists was saved. It all blocks.
"""

import json
import os
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import msgspec
from msgspec import Struct

from watchd.bookmarks import disk
from watchd.bookmarks.disk import FileDigest, digest_of
from watchd.bookmarks.outline import outline_of
from watchd.discovery.registry import SessionRef
from watchd.errors import WatchError
from watchd.model import Details
from watchd.providers.base import Provider
from watchd.providers.kit.portable import PortableTranscript
from watchd.providers.parts.files import files_below
from watchd.store.bookmarks import Outline

#: What is wrong with each saved file that is not as it was saved.
Damage = dict[str, str]

CONVERSATION = "/conversation.jsonl"
DAMAGE_ADVICE = (
    "Put that file back from a backup, or save the session again if the agent still has it."
)


class Manifest(Struct, frozen=True):
    """The files of a saved version."""

    #: By the path that the agent had.
    files: dict[str, FileDigest]
    #: Files are being appended to. What lies past a file's size does not count yet.
    is_growing: bool = False


class SavedVersion(NamedTuple):
    """A folder of saved files, below which each has the whole path that it had."""

    folder: str

    @property
    def manifest_path(self) -> str:
        return f"{self.folder}.json"

    @property
    def manifest(self) -> Manifest | None:
        """None if it is damaged, or if ccwatch 0.1.0 saved the files."""
        with suppress(FileNotFoundError, NotADirectoryError, ValueError):
            return msgspec.convert(json.loads(Path(self.manifest_path).read_bytes()), Manifest)
        return None

    @property
    def awaits_digests(self) -> bool:
        return not os.path.exists(self.manifest_path)

    def write_manifest(self, manifest: Manifest) -> None:
        text = json.dumps(msgspec.to_builtins(manifest), indent=1)
        disk.write_whole(self.manifest_path, [text.encode()])

    @property
    def is_transcribed(self) -> bool:
        """It has the conversation in ccwatch's own form, which no agent can take back."""
        return os.path.exists(self.folder + CONVERSATION)

    def listed_paths(self) -> list[str]:
        """As ``paths``, but quick. With no manifest it may name files that were never saved."""
        if manifest := self.manifest:
            return sorted(manifest.files)
        return [path.removeprefix(self.folder) for path in files_below(self.folder)]

    def paths(self, session: SessionRef) -> list[str]:
        """Where the saved files came from. With no manifest, those that are the session's."""
        listed = self.listed_paths()
        if self.manifest:
            return listed
        if self.is_transcribed:
            return [CONVERSATION]
        own: list[str] = []
        with suppress(WatchError):
            own = self.provider_of(session).session_files().files_of(session.id)
        root = f"{session.provider.root}/"
        return [
            path
            for path in listed
            if self.folder + path in own or (path.startswith(root) and session.id in path)
        ]

    def provider_of(self, session: SessionRef) -> Provider:
        if self.is_transcribed:
            copy = PortableTranscript(self.folder + CONVERSATION, session.id, session.provider.name)
            copy.refresh(time.monotonic())
            return copy
        paths = [self.folder + path for path in self.listed_paths()]
        return session.provider.session_files().copy_under(self.folder, paths, session.id)

    def provider_of_subagent(self, subagent: SessionRef) -> Provider | None:
        """None unless it was saved here."""
        with suppress(WatchError):
            if not subagent.provider.is_standalone:  # Its one file would answer to any id.
                return subagent.provider.session_files().copy_under(self.folder, (), subagent.id)
        return None

    def outline(self, session: SessionRef, earlier: Outline | None) -> Outline:
        live = session.provider
        beside = (live.details if self.is_transcribed else live.sidecar_details)(session.id)
        return outline_of(self.provider_of(session), session.id, beside, earlier)

    def damage(self, session: SessionRef, outline: Outline) -> Damage:
        if manifest := self.manifest:
            return dict(self.mismatches(manifest))
        if self._has_all_of(outline, session):
            return {}
        transcripts = [CONVERSATION] if outline.is_transcribed else self.paths(session)
        return dict.fromkeys(transcripts or [""], "has lost messages")

    def mismatches(self, manifest: Manifest) -> Iterator[tuple[str, str]]:
        for path, saved in manifest.files.items():
            try:
                found = digest_of(self.folder + path, saved.size if manifest.is_growing else None)
            except OSError as error:
                is_gone = isinstance(error, FileNotFoundError)
                yield path, "is missing" if is_gone else f"cannot be read ({error.strerror})"
                continue
            if found.size != saved.size:
                yield path, f"has {found.size:,} bytes, not {saved.size:,}"
            elif found != saved:
                yield path, "has changed"

    def repair(self, session: SessionRef, outline: Outline) -> None:
        """Makes a manifest where there is none, and undoes an append that was cut short.

        It needs the library's lock. Damage is never given a digest.
        """
        if (manifest := self.manifest) and manifest.is_growing:
            for path, saved in manifest.files.items():
                with suppress(FileNotFoundError):
                    if os.path.getsize(self.folder + path) > saved.size:
                        os.truncate(self.folder + path, saved.size)
            with suppress(OSError):  # A full disk must not stop a restore.
                self.write_manifest(Manifest(manifest.files))
        elif self.awaits_digests and self._has_all_of(outline, session):
            with suppress(OSError):
                files = {path: digest_of(self.folder + path) for path in self.paths(session)}
                self.write_manifest(Manifest(files))

    def _has_all_of(self, outline: Outline, session: SessionRef) -> bool:
        """With no digests, only the outline can show a loss. A new decoder may count otherwise."""
        try:
            now = outline_of(self.provider_of(session), session.id, Details(), None)
        except (WatchError, OSError):
            return False
        if now.message_count >= outline.message_count:
            return True
        return now.message_count > 0 and (now.updated_at or 0) >= (outline.updated_at or 0)


def describe_damage(version: SavedVersion, damage: Damage, session_id: str) -> str:
    (path, fault), others = next(iter(damage.items())), len(damage) - 1
    more = f", and {others} more of its files may be affected" if others else ""
    return f"The bookmark of {session_id} is damaged: {version.folder}{path} {fault}{more}."
