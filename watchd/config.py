"""Where ccwatch keeps its state. Standard library only."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from watchd.errors import InvalidArgument

_ADDRESS_BYTES = 103


class Home:
    """The state folder. It ignores ``XDG_*``, which Codex strips from its MCP servers."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.config = path / "config.toml"
        self.socket = path / "daemon.sock"
        self.daemon_lock = path / "daemon.lock"
        self.start_lock = path / "start.lock"
        self.keeper_lock = path / "keeper.lock"
        self.log = path / "daemon.log"
        self.state_db = path / "state.db"
        self.signals_db = path / "signals" / "signals.db"
        self.index = path / "index"
        self.library = path / "library"
        self.web_token = path / "web-token"

    @classmethod
    def locate(cls) -> "Home":
        path = Path(os.environ.get("CCWATCH_HOME") or "~/.ccwatch").expanduser()
        try:
            return cls(path.absolute())
        except FileNotFoundError:
            raise InvalidArgument(
                "CCWATCH_HOME is relative to a directory that was deleted. Use an absolute path."
            ) from None

    def create(self) -> None:
        """Make the folder, closed to other users: whoever can enter it can use the socket."""
        self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
        if self.path.stat().st_mode & 0o077 and os.access(self.path, os.W_OK):
            self.path.chmod(0o700)

    @contextmanager
    def socket_address(self) -> Iterator[str]:
        """A name for the socket that fits in an address, however deep the folder lies."""
        if len(os.fsencode(self.socket)) <= _ADDRESS_BYTES:
            yield str(self.socket)
            return
        folder = os.open(self.path, os.O_RDONLY)
        try:
            yield f"/proc/self/fd/{folder}/{self.socket.name}"
        finally:
            os.close(folder)
