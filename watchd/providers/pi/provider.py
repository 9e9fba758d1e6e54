"""Where pi keeps its sessions."""

import json
import os
import re
from collections.abc import Sequence
from pathlib import Path

from watchd.providers.kit.file_provider import leading_records
from watchd.providers.kit.id_in_header import HeaderProvider
from watchd.providers.kit.json_fields import parse_object, string_at
from watchd.providers.pi.decoder import PiDecoder
from watchd.providers.pi.export import PiFiles
from watchd.util.text import decode_utf8, describe_parse_error

_NAME = r"[0-9]{4}-[0-9]{2}-[0-9]{2}T[0-9-]+Z_(?P<id>[^/]+)\.jsonl"
_LAYOUT = re.compile(rf"(?P<root>.+)/sessions/--[^/]*--/{_NAME}")


class Pi(HeaderProvider):
    """Its root is pi's own folder, or one that holds only sessions."""

    name = "pi"
    title = "pi"
    depth = 4  # Extensions keep their subagents' sessions below the parent's.
    decoder = PiDecoder
    files_kind = PiFiles
    memory_in_root = "AGENTS.md", "SYSTEM.md", "APPEND_SYSTEM.md"
    memory_in_directory = "AGENTS.md", ".pi/SYSTEM.md", ".pi/APPEND_SYSTEM.md"

    def __init__(self, root: str, standalone_id: str | None = None) -> None:
        if standalone_id is None:
            is_pis_own = os.path.basename(root) == "agent" or os.path.isdir(f"{root}/sessions")
            self.transcript_folders = ("sessions" if is_pis_own else "",)
            try:
                self.transcript_folders += _chosen_folder(settings := f"{root}/settings.json")
            except ValueError as error:
                self.settings_error = f"{settings} {error}"
        super().__init__(root, standalone_id)

    @classmethod
    def id_in(cls, path: str) -> str | None:
        named = re.fullmatch(_NAME, os.path.basename(path))
        return named["id"] if named else _id_in_header(path)

    def enters(self, folder: str) -> bool:
        return os.path.basename(folder) not in ("node_modules", ".git")

    @classmethod
    def owner_of(cls, path: str) -> tuple[str, str] | None:
        found = _LAYOUT.fullmatch(path)
        return (found["root"], found["id"]) if found else None

    @classmethod
    def standalone_id_of(cls, path: str) -> str | None:
        return _id_in_header(path)

    def resume_command(self, session_id: str, *, fork: bool = False) -> Sequence[str]:
        """Pi finds an id only in its usual folders."""
        unusual = (path for path in self.files.get(session_id, ()) if not self.owner_of(path))
        return "pi", "--fork" if fork else "--session", next(unusual, session_id)


def _id_in_header(path: str) -> str | None:
    for header in leading_records(path, parse_object, 1):
        if header.get("type") == "session" and string_at(header, "cwd") and "timestamp" in header:
            return string_at(header, "id") or None
    return None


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
    return (os.path.realpath(folder),) if os.path.isabs(folder) else ()
