"""What every request passes before any route sees it, and the headers on every response."""

import hmac
import ipaddress
import re
import socket
from collections.abc import Iterable
from typing import NamedTuple, Self
from urllib.parse import quote, urlencode

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import JSONResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from ccwatch_cli.web.rendering import sign_in_page

MCP_PATH = "/mcp"

_HOST = re.compile(r"(?:\[(?P<six>[0-9a-f:.]+)\]|(?P<name>[\w.-]+))(?::\d{1,5})?", re.ASCII)
_COOKIE_SECONDS = 30 * 86400
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; "
    "img-src data:; connect-src 'self'; form-action 'self'; base-uri 'none'; "
    "frame-ancestors 'none'",
    "Cache-Control": "no-store",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",  # With no-referrer, a form's Origin would be null.
    "X-Content-Type-Options": "nosniff",
}


class Hosts(NamedTuple):
    """The host names that the server answers to. Any other may be DNS rebinding.

    The port is not compared, so that a tunnel may have another.
    """

    names: frozenset[str]
    #: It listens beyond loopback, so any address may be its own.
    is_open: bool

    @classmethod
    def of(cls, names: Iterable[str], *, is_open: bool) -> Self:
        own = [socket.gethostname()] if is_open else []
        everything = ("localhost", "127.0.0.1", "::1", *own, *names)
        return cls(frozenset(name.lower() for name in everything), is_open)

    def admit(self, header: str) -> bool:
        if not (parts := _HOST.fullmatch(header)):
            return False
        name = parts["six"] or parts["name"]
        return name in self.names or (self.is_open and _is_address(name))


class Guard:
    """Middleware that lets only a known host, our own origin and the token through."""

    def __init__(self, app: ASGIApp, token: str, hosts: Hosts, port: int) -> None:
        self._app = app
        self._token = token
        self._hosts = hosts
        # A browser shows a cookie to every port of a host, so it is not the token itself.
        self._cookie_name = f"ccwatch-{port}"
        self._cookie = hmac.new(token.encode(), self._cookie_name.encode(), "sha256").hexdigest()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in _HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        if scope["type"] == "lifespan":
            await self._app(scope, receive, send)
        elif scope["type"] == "http":
            answer = self._intercept(Request(scope)) or self._app
            await answer(scope, receive, with_headers)

    def _intercept(self, request: Request) -> Response | None:
        """The refusal or the sign-in to send, or None if the request may go on to its route."""
        headers, reads = request.headers, request.method in ("GET", "HEAD")
        host = ",".join(headers.getlist("host")).lower()
        if not self._hosts.admit(host):
            return _refusal(421, "This host name is not known. Name it with `serve --allow-host`.")
        origin = ",".join(headers.getlist("origin")).lower()
        is_foreign = "origin" in headers and origin not in (f"http://{host}", f"https://{host}")
        # A page's images and scripts send no Origin. Another site may link here, and no more.
        is_embedded = headers.get("sec-fetch-site") in ("cross-site", "same-site") and not (
            reads and headers.get("sec-fetch-dest") == "document"
        )
        if is_foreign or is_embedded:
            return _refusal(403, "Another site may not use this server. Open it directly.")
        scheme, _, bearer = headers.get("authorization", "").partition(" ")
        if scheme.lower() == "bearer" and _same(bearer.strip(), self._token):
            return None
        if request.scope["path"] != MCP_PATH:
            if reads and _same(request.query_params.get("token", "").strip(), self._token):
                return self._sign_in(request)
            if _same(request.cookies.get(self._cookie_name, ""), self._cookie):
                return None if reads or origin else _refusal(403, "A form must send its Origin.")
            if reads and "text/html" in headers.get("accept", ""):
                return sign_in_page(_query_of(request), was_wrong="token" in request.query_params)
        return _refusal(401, "Send the token that `ccwatch serve` printed, as a bearer token.")

    def _sign_in(self, request: Request) -> Response:
        """Sets the cookie, and redirects so that the token leaves the address bar."""
        query = urlencode(_query_of(request))
        path = "/" + quote(request.scope["path"].lstrip("/"))  # `//name` would be another site.
        response = RedirectResponse(f"{path}?{query}" if query else path, 303)
        secure = request.scope["scheme"] == "https"
        response.set_cookie(
            self._cookie_name, self._cookie, _COOKIE_SECONDS, secure=secure, httponly=True
        )
        return response


def _query_of(request: Request) -> list[tuple[str, str]]:
    """All but the token."""
    return [pair for pair in request.query_params.multi_items() if pair[0] != "token"]


def _same(shown: str, secret: str) -> bool:
    return hmac.compare_digest(shown.encode(errors="replace"), secret.encode())


def _is_address(name: str) -> bool:
    try:
        ipaddress.ip_address(name)
    except ValueError:
        return False
    return True


def _refusal(status: int, message: str) -> Response:
    challenge = {"WWW-Authenticate": "Bearer"} if status == 401 else None
    return JSONResponse({"error": "unavailable", "message": message}, status, challenge)
