"""The files of a pi session, and the folder that it has for each directory."""

import os
import re
from collections.abc import Iterator

from watchd.providers.kit.export import SessionFiles, files_below
from watchd.providers.kit.rewriting import Relocation


class PiFiles(SessionFiles):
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
