"""Listening, saying where, and stopping."""

import errno
import ipaddress
import os
import re
import signal
import socket
from collections.abc import Sequence

import uvicorn

from ccwatch_cli.output import say
from ccwatch_cli.web import tokens
from ccwatch_cli.web.app import create_app
from ccwatch_cli.web.guard import Hosts
from watchd.daemon.log import log_errors_to_stderr
from watchd.errors import InvalidArgument, Unavailable, quoted
from watchd.hub.loader import require_extra
from watchd.hub.membership import Membership
from watchd.settings.config import Settings
from watchd.settings.paths import Home

_GRACE_SECONDS = 1


def run(host: str, port: int, names: Sequence[str], *, mcp_writes: bool, hub_only: bool) -> None:
    home, given = Home.locate(), tokens.read_environment()
    Settings.load(home)  # Bad settings should fail here, and not on every page.
    if hub_only:
        Membership.required(home)
        require_extra()
    for name in names:
        if not re.fullmatch(r"[\w.-]+", name):
            raise InvalidArgument(f"--allow-host takes a bare name, not {quoted(name)}.")
    family, address = _resolve(host, port)
    ip = ipaddress.ip_address(address[0])
    if not (ip.is_loopback or given):
        raise InvalidArgument(
            f"Other machines could reach {quoted(host)}. Set CCWATCH_TOKEN to a long random text "
            "to allow that, or leave out --host."
        )
    # The team's token is another, so that it cannot open this machine's own pages.
    token = given or tokens.load_or_create(home, home.hub_token if hub_only else home.web_token)
    with _listen(family, address, host) as listener:
        port = listener.getsockname()[1]
        hosts = Hosts.of([host, *names], is_open=not ip.is_loopback)
        config = uvicorn.Config(
            create_app(home, token, hosts, port, mcp_writes=mcp_writes, hub_only=hub_only),
            log_level="critical",  # A request's line may hold the token or a search.
            access_log=False,
            # Behind a TLS proxy, cookies and redirects keep to https. The headers grant nothing.
            proxy_headers=True,
            forwarded_allow_ips="*",
            server_header=False,
            ws="none",
            lifespan="on",
            timeout_graceful_shutdown=_GRACE_SECONDS,
        )
        server = uvicorn.Server(config)
        log_errors_to_stderr()
        for number in (signal.SIGINT, signal.SIGTERM):  # uvicorn raises these again as it ends.
            signal.signal(number, server.handle_exit)
        name = socket.gethostname() if ip.is_unspecified else host
        url = f"http://[{name}]:{port}" if ":" in name else f"http://{name}:{port}"
        say(f"Open {url}/ and give CCWATCH_TOKEN" if given else f"Open {url}/?token={token}")
        rights = "all tools" if mcp_writes else "the hub, read-only" if hub_only else "read-only"
        say(f"MCP: {url}/mcp ({rights}), with the token as a bearer token. Ctrl-C stops this.")
        if not ip.is_loopback:
            say("warning: This is plain HTTP, which the network can read.", error=True)
        server.run([listener])


def _resolve(host: str, port: int) -> tuple[socket.AddressFamily, tuple[str, int]]:
    try:
        found = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
    except (OSError, UnicodeError):
        raise InvalidArgument(
            f"{quoted(host)} is no address that is known here. Give one such as 127.0.0.1."
        ) from None
    family, *_, address = min(found, key=lambda each: each[0])
    return family, (str(address[0]), port)


def _listen(family: socket.AddressFamily, address: tuple[str, int], host: str) -> socket.socket:
    try:
        listener = socket.create_server(address, family=family)
    except OSError as error:
        option = "--port" if error.errno in (errno.EADDRINUSE, errno.EACCES) else "--host"
        raise Unavailable(
            f"Cannot listen on {quoted(host)}, port {address[1]}: {os.strerror(error.errno or 0)}. "
            f"Give another {option}."
        ) from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # Connections inherit it.
    return listener
