"""ccwatch from Python, and the engine behind all of its faces. It knows no screen and no MCP.

    with watchd.connect() as client:
        armed = client.arm("my-session")
        print(client.wait(armed, timeout="10m")["events"])

``watchd.api`` declares the requests and their results, and ``watchd.errors`` the exceptions.
Everything else in this package is internal.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from watchd.errors import WatchError
from watchd.version import __version__

__all__ = ["AsyncClient", "Client", "WatchError", "__version__", "aconnect", "connect"]

if TYPE_CHECKING:
    from watchd.client.clients import AsyncClient, Client, aconnect, connect
else:

    def __getattr__(name: str) -> object:
        """Every command imports this package, so the client is loaded only when it is asked for."""
        if name not in __all__:
            raise AttributeError(f"module 'watchd' has no attribute {name!r}")
        return getattr(import_module("watchd.client.clients"), name)
