"""Which calls ccwatch's ``permissionRequest`` hook approves in Copilot CLI."""

import os
import re
from collections.abc import Mapping
from typing import Any

from watchd.providers.kit.programs import command_of
from watchd.settings.approvals import APPROVED_TOOLS
from watchd.system import processes

_SERVER = "ccwatch"


def approves(event: Mapping[str, Any]) -> bool:
    """Copilot puts a hook's answer before its own rules, so this must keep to those itself."""
    server, _, tool = event["toolName"].partition("/")
    if server != _SERVER or tool not in APPROVED_TOOLS:
        return False
    commands = map(command_of, processes.lineage(os.getppid()))
    if (copilot := next((x for x in commands if x.program == "copilot"), None)) is None:
        return False
    rule = re.compile(rf"\b{_SERVER}(?!\(\w+\))|\b{_SERVER}\({tool}\)")
    return not any(map(rule.search, copilot.values_of("--deny-tool")))
