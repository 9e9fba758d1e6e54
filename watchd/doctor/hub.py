"""The hub, if one is joined: whether it can be used from here, and whether it is being sent to."""

import os
from collections.abc import Iterator
from contextlib import suppress

import anyio

from watchd.client import control
from watchd.client.connection import Lost, Unusable
from watchd.doctor.findings import Finding, ok, problem, problem_of, warning
from watchd.errors import Unavailable
from watchd.hub.membership import HubRefused, Membership
from watchd.settings.paths import Home
from watchd.system.sandbox import in_sandbox
from watchd.util.wire import Json

_FROM_THE_DAEMON = "The daemon keeps trying. After mending this, see `ccwatch hub status`."


def hub(home: Home) -> Iterator[Finding]:
    if (membership := Membership.load(home)) is None:
        return
    facts = {"host": membership.host, "url": membership.address}
    try:
        _probe(membership)
    except Unavailable as error:
        if in_sandbox() and not isinstance(error, HubRefused):
            message = "The hub is out of reach from this sandbox."
            yield warning(message, "Use the MCP tools, which run outside it.", **facts)
        else:
            yield problem_of(error, **facts)
        return
    yield ok(f"{membership.address} answers, and knows this machine as {membership.host}.", **facts)
    daemon = control.status(home)
    if daemon["running"]:
        # A daemon that does not answer is another check's to report.
        with suppress(Lost, Unusable, OSError):
            yield _sending(control.ask(home, "hub_status", {"home": os.path.expanduser("~")}))
    elif "problem" not in daemon:
        yield problem(
            "The daemon is not running, so nothing is sent, and this machine's sessions are "
            "unknown to the others.",
            "Run `ccwatch daemon start`. To keep it running, run `ccwatch daemon enable`.",
        )


def _probe(membership: Membership) -> None:
    from watchd.hub.loader import require_extra

    require_extra()
    from watchd.hub.joining import probe

    anyio.run(probe, membership)


def _sending(status: Json) -> Finding:
    if "problem" in status:
        return problem(f"The daemon cannot send. {status['problem']}", _FROM_THE_DAEMON)
    if (unsent := status["unsent"]) == 0:
        return ok("The hub has all that this machine shares.", unsent=0)
    count = "" if unsent is None else f" Sessions to go: {unsent:,}."
    return warning(
        f"The daemon is still sending, so other machines may miss something.{count}",
        "Run `ccwatch hub sync` to wait for it.",
        unsent=unsent,
    )
