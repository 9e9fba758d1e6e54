"""Running every check, whatever the others find."""

import os
from collections.abc import Callable, Iterator
from typing import Any

from watchd.doctor import agents, bookmarks, hub, installation, registration, semantic, stores
from watchd.doctor.findings import Finding, problem_of
from watchd.errors import Unavailable, WatchError
from watchd.settings.paths import Home

CHECKS = {
    "ccwatch": installation.version,
    "settings": installation.settings,
    "daemon": installation.daemon,
    "service": installation.service,
    "stores": stores.stores,
    "library": bookmarks.library,
    "meaning": semantic.meaning,
    "hub": hub.hub,
    "sandbox": installation.sandbox,
    "agents": agents.agents,
    "registration": registration.registration,
}


def examine() -> dict[str, Any]:
    home = Home.locate()
    findings = [
        {"check": name, **found} for name, check in CHECKS.items() for found in _run(check, home)
    ]
    return {"ok": all(each["level"] != "problem" for each in findings), "findings": findings}


def _run(check: Callable[[Home], Iterator[Finding]], home: Home) -> Iterator[Finding]:
    try:
        yield from check(home)
    except WatchError as error:
        yield problem_of(error)
    except Exception as error:
        if os.environ.get("CCWATCH_DEBUG"):
            raise
        yield problem_of(Unavailable.of_fault(error))
