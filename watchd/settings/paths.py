"""Where ccwatch keeps its state. Standard library only."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from watchd.errors import InvalidArgument
from watchd.system import kernel

if TYPE_CHECKING:
    from pathlib import Path

_ADDRESS_BYTES = 103
_SOCKET = "daemon.sock"


class _Within:
    """A path in the folder, made only when it is used: most commands can then skip ``pathlib``."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __set_name__(self, _: object, attribute: str) -> None:
        self._attribute = attribute

    def __get__(self, home: "Home", _: object) -> "Path":
        from pathlib import Path

        # The instance's own attribute is found first from now on.
        path = home.__dict__[self._attribute] = Path(home.folder, self._name)
        return path


class Home:
    """The state folder. It ignores ``XDG_*``, which Codex strips from its MCP servers."""

    path = _Within("")
    config = _Within("config.toml")
    socket = _Within(_SOCKET)
    daemon_lock = _Within("daemon.lock")
    start_lock = _Within("start.lock")
    supervisor_lock = _Within("keeper.lock")
    log = _Within("daemon.log")
    state_db = _Within("state.db")
    signals_db = _Within("signals/signals.db")
    install_record = _Within("installed.json")
    index = _Within("index")
    embedding_mark = _Within("index/embedding-is-on")
    approvals = _Within("approvals")
    modes = _Within("modes")
    workers = _Within("workers")
    library = _Within("library")
    exports = _Within("exports")
    models = _Within("models")
    hub = _Within("hub.json")
    hub_check_ins = _Within("hub-check-ins.json")
    web_token = _Within("web-token")
    hub_token = _Within("hub-token")

    def __init__(self, folder: "str | Path") -> None:
        self.folder = os.fspath(folder)

    @classmethod
    def locate(cls) -> "Home":
        folder = os.path.expanduser(os.environ.get("CCWATCH_HOME") or "~/.ccwatch")
        try:
            return cls(folder if os.path.isabs(folder) else os.path.join(os.getcwd(), folder))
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
    def socket_address(self, name: str = _SOCKET) -> Iterator[str]:
        """A name for a socket that fits in an address, however deep the folder lies."""
        if len(os.fsencode(address := os.path.join(self.folder, name))) <= _ADDRESS_BYTES:
            yield address
            return
        with kernel.short_name(self.folder) as folder:
            yield f"{folder}/{name}"
