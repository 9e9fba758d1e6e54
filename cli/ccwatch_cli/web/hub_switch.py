"""Whose sessions a page is about: this machine's, or those of every machine in the hub."""

from typing import NamedTuple, Self
from urllib.parse import urlencode

from starlette.requests import Request


class HubSwitch(NamedTuple):
    """The choice between "This machine" and "All machines", which is `hub=1` in an address."""

    is_hub: bool
    #: The server is `serve --hub`, which has nothing else.
    is_hub_only: bool
    is_joined: bool

    @classmethod
    def of(cls, request: Request) -> Self:
        backend = request.state.backend
        is_asked = request.query_params.get("hub", "") not in ("", "0")
        return cls(is_asked or backend.is_hub_only, backend.is_hub_only, backend.home.hub.exists())

    def link(self, path: str, **values: str) -> str:
        """The address of another page, with the same choice."""
        query = ({"hub": "1"} if self.is_hub and not self.is_hub_only else {}) | values
        return f"{path}?{urlencode(query, errors='replace')}" if query else path
