"""Running every check, whatever the others find."""

import os
from collections.abc import Iterator
from typing import Any

from watchd.doctor import agents, bookmarks, hub, installation, registration, semantic, stores
from watchd.doctor.findings import Check, Finding, Setup, problem_of
from watchd.errors import Unavailable, WatchError
from watchd.install.scopes import user_scope
from watchd.settings.paths import Home

CHECKS: dict[str, Check] = {
    "ccwatch": installation.version,
    "settings": installation.settings,
    "daemon": installation.daemon,
    "stores": stores.stores,
    "library": bookmarks.library,
    "meaning": semantic.meaning,
    "hub": hub.hub,
    "sandbox": installation.sandbox,
    "agents": agents.agents,
    "registration": registration.registration,
}


def examine() -> dict[str, Any]:
    setup = Setup(Home.locate(), user_scope())
    findings = [
        {"check": name, "level": found.level, "message": found.message}
        | ({"cure": found.cure} if found.cure else {})
        | found.facts
        for name, check in CHECKS.items()
        for found in _run_check(check, setup)
    ]
    return {"ok": all(each["level"] != "problem" for each in findings), "findings": findings}


def _run_check(check: Check, setup: Setup) -> Iterator[Finding]:
    try:
        yield from check(setup)
    except WatchError as error:
        yield problem_of(error)
    except Exception as error:
        if os.environ.get("CCWATCH_DEBUG"):
            raise
        yield problem_of(Unavailable.of_fault(error))
