"""Where pi keeps its sessions."""

import json
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from watchd.providers.base import Provider
from watchd.providers.kit.file_provider import FileIndexing, first_object
from watchd.providers.kit.id_in_header import HeaderProvider
from watchd.providers.kit.json_fields import string_at
from watchd.providers.parts.files import SessionFiles, files_below
from watchd.providers.parts.resuming import Resuming
from watchd.providers.pi.decoder import PiDecoder
from watchd.providers.pi.live import PiDelivery, PiLiveness, PiPermissions
from watchd.providers.rewriting import Relocation
from watchd.system import kernel
from watchd.util.text import decode_utf8, describe_parse_error

_NAME = r"[0-9]{4}-[0-9]{2}-[0-9]{2}T[0-9-]+Z_(?P<id>[^/]+)\.jsonl"
_LAYOUT = re.compile(rf"(?P<root>.+)/sessions/--[^/]*--/{_NAME}")


class PiFiles(SessionFiles[Provider]):
    """A session is its transcript and the folder of that name."""

    has_project_folders = True
    always_moves = True

    def companions(self, session_id: str) -> Iterator[str]:
        for path in self.provider.files[session_id]:
            yield from files_below(path.removesuffix(".jsonl"))

    def destination(self, path: str, session_id: str, move: Relocation, root: str) -> str:
        name = os.path.relpath(path, os.path.dirname(self.provider.files[session_id][0]))
        folder = re.sub(r"[/\\:]", "-", move.new_directory.removeprefix("/"))
        name = name.replace(session_id, move.id_for(session_id))
        return os.path.join(root, "sessions", f"--{folder}--", name)


class Pi(HeaderProvider):
    """Its root is pi's own folder, or one that holds only sessions."""

    name = "pi"
    title = "pi"
    depth = 4  # Extensions keep their subagents' sessions below the parent's.
    decoder = PiDecoder
    files_kind = PiFiles

    def __init__(self, root: str, standalone_id: str | None = None) -> None:
        if standalone_id is None:
            is_pis_own = os.path.basename(root) == "agent" or os.path.isdir(f"{root}/sessions")
            self.transcript_folders = ("sessions" if is_pis_own else "",)
            try:
                self.transcript_folders += _chosen_folder(settings := f"{root}/settings.json")
            except ValueError as error:
                self.settings_error = f"{settings} {error}"
        super().__init__(root, standalone_id)
        self.liveness = liveness = PiLiveness(self)
        self.delivery, self.permissions = PiDelivery(liveness), PiPermissions(liveness)
        self.indexing = _PiIndexing(self)
        self.resuming = _PiResuming(self)

    @classmethod
    def id_in(cls, path: str) -> str | None:
        named = re.fullmatch(_NAME, os.path.basename(path))
        return named["id"] if named else cls.standalone_id_of(path)

    def enters(self, folder: str) -> bool:
        return os.path.basename(folder) not in ("node_modules", ".git")

    @classmethod
    def owner_of(cls, path: str) -> tuple[str, str] | None:
        found = _LAYOUT.fullmatch(path)
        return (found["root"], found["id"]) if found else None

    @classmethod
    def standalone_id_of(cls, path: str) -> str | None:
        header = first_object(path)
        if header.get("type") == "session" and string_at(header, "cwd") and "timestamp" in header:
            return string_at(header, "id") or None
        return None


class _PiIndexing(FileIndexing):
    memory_in_root = "AGENTS.md", "SYSTEM.md", "APPEND_SYSTEM.md"
    memory_in_directory = "AGENTS.md", ".pi/SYSTEM.md", ".pi/APPEND_SYSTEM.md"


class _PiResuming(Resuming[Pi]):
    def command(self, session_id: str, *, fork: bool = False) -> Sequence[str]:
        """Pi finds an id only in its usual folders."""
        unusual = (
            path
            for path in self.provider.files.get(session_id, ())
            if not self.provider.owner_of(path)
        )
        return "pi", "--fork" if fork else "--session", next(unusual, session_id)


def _chosen_folder(settings: str) -> tuple[str, ...]:
    """The ``sessionDir`` setting, unless it is relative, and so differs for each directory."""
    try:
        text = decode_utf8(Path(settings).read_bytes())
        document = json.loads(text if text.strip() else "{}")
    except OSError:
        return ()
    except (json.JSONDecodeError, RecursionError) as error:
        raise ValueError(f"is not valid JSON: {describe_parse_error(error, text)}") from None
    folder = os.path.expanduser(string_at(document, "sessionDir"))
    return (kernel.real_path(folder),) if os.path.isabs(folder) else ()
