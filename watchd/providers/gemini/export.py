"""The files of a Gemini CLI session."""

import os
from collections.abc import Iterator

from watchd.providers.kit.export import SessionFiles, files_below


class GeminiFiles(SessionFiles):
    """A session is its transcript, its subagents' folder, and the file that names its project."""

    def companions(self, session_id: str) -> Iterator[str]:
        for path in self.provider.files[session_id]:
            project, is_in_layout, _ = path.rpartition("/chats/")
            if is_in_layout:
                yield from files_below(f"{project}/chats/{session_id}")
                yield from filter(os.path.isfile, [f"{project}/.project_root"])
