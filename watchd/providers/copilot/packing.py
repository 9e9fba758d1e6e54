"""The files of a Copilot CLI session."""

import os
from collections.abc import Iterator

from watchd.providers.copilot import locks
from watchd.providers.packing import Packing, files_below, is_database

_JOURNALS = ("-wal", "-shm", "-journal")


class CopilotPacking(Packing):
    def companions(self, session_id: str) -> Iterator[str]:
        """Not its locks, nor a database, of which a plain copy may be torn."""
        for path in files_below(os.path.join(self.provider.live_folder, session_id)):
            is_lock = locks.NAME.fullmatch(os.path.basename(path))
            if not (is_lock or path.endswith(_JOURNALS) or is_database(path)):
                yield path
