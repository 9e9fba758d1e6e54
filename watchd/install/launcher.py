"""The command by which a client can still start this ccwatch next month."""

import json
import os
import shutil
import sys
import sysconfig
from collections.abc import Mapping
from importlib import metadata
from pathlib import Path
from typing import Any

from watchd.errors import Unavailable
from watchd.install.clients import MCP_CLIENTS
from watchd.install.clients.base import HOME_VARIABLE, NAME, Launcher, Scope

#: The variables that move ccwatch's folder or an agent's.
PASSED_VARIABLES = HOME_VARIABLE, *filter(None, (x.root_variable for x in MCP_CLIENTS.values()))

_DISTRIBUTION = "ccwatchd"
_CURE = "Install it for good, with `uv tool install` or `pipx install`, and run that copy."


def this_launcher(scope: Scope) -> Launcher:
    if is_cached(Path(sys.prefix)):
        origin = metadata.distribution(_DISTRIBUTION).read_text("direct_url.json")
        command = uvx_command(json.loads(origin) if origin else None, scope.env)
    else:
        command = (_own_path(),)
    return Launcher(command, passed_env(scope))


def passed_env(scope: Scope) -> dict[str, str]:
    return {name: str(folder) for name in PASSED_VARIABLES if (folder := scope.folder(name))}


def is_cached(environment: Path) -> bool:
    """Whether it lies in the cache of uvx or of ``pipx run``, which may be emptied any day."""
    return any(os.path.exists(folder / "CACHEDIR.TAG") for folder in environment.parents[:2])


def uvx_command(origin: dict[str, Any] | None, env: Mapping[str, str]) -> tuple[str, ...]:
    """``origin`` is as PEP 610 has it. A bare name would fetch whatever an index has by it."""
    beside_uv = [os.path.dirname(env["UV"])] if env.get("UV") else []
    uvx = shutil.which("uvx", path=os.pathsep.join([*beside_uv, env.get("PATH", os.defpath)]))
    if origin is None or uvx is None:
        raise Unavailable(f"This ccwatch runs from a cache, which may be emptied. {_CURE}")
    source = origin["url"]
    if checkout := origin.get("vcs_info"):
        source = f"{checkout['vcs']}+{source}"
        if revision := checkout.get("requested_revision"):
            source += f"@{revision}"
    if subdirectory := origin.get("subdirectory"):
        source += f"#subdirectory={subdirectory}"
    return (os.path.abspath(uvx), "--from", source, NAME)


def _own_path() -> str:
    """Links are not followed, since a package manager's link outlives the version behind it."""
    for path in (sys.argv[0], os.path.join(sysconfig.get_path("scripts"), NAME)):
        if os.path.basename(path) == NAME and os.path.isfile(path):
            return os.path.abspath(path)
    raise Unavailable(f"This ccwatch has no command of its own. {_CURE}")
