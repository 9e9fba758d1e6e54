"""The files of a Copilot CLI session."""

import os
from collections.abc import Iterator

from watchd.providers.copilot import locks, workspace
from watchd.providers.kit.export import SessionFiles, files_below
from watchd.providers.kit.foreign_db import is_database

_JOURNALS = ("-wal", "-shm", "-journal")


class CopilotFiles(SessionFiles):
    """A session is its folder."""

    def companions(self, session_id: str) -> Iterator[str]:
        """Not its locks, nor a database, of which a plain copy may be torn.

        A subagent's transcript is its parent's, which needs the rest to be whole again.
        """
        owner = self.provider.sidecar_details(session_id).parent_id or session_id
        for path in files_below(os.path.join(self.provider.root, workspace.SESSIONS, owner)):
            is_lock = locks.NAME.fullmatch(os.path.basename(path))
            if not (is_lock or path.endswith(_JOURNALS) or is_database(path)):
                yield path
