"""The settings of a terminal of OpenCode 2: its ``cli.json``, and a variable that overrides it."""

import os
from collections.abc import Mapping
from contextlib import suppress

from watchd.providers.kit.decoding import dig
from watchd.providers.kit.shapes import Damaged, checked_file, fits
from watchd.util import jsonc

_VARIABLE = "OPENCODE_CLI_CONFIG_CONTENT"
_SHAPE = {"session": {"permissions": str}}


def accepts_all(env: Mapping[str, str]) -> bool:
    """Whether a terminal with that environment approves every request. Raises ``Damaged``."""
    top = env.get("XDG_CONFIG_HOME") or os.path.join(env.get("HOME", "/"), ".config")
    path = os.path.join(env.get("OPENCODE_CONFIG_DIR") or f"{top}/opencode", "cli.json")
    mode: object = dig(_in_variable(env), "session", "permissions")
    if mode is None:
        mode = dig(checked_file(path, _SHAPE, jsonc.load), "session", "permissions")
    if mode not in (None, "prompt", "autoaccept"):
        raise Damaged(path)
    return mode == "autoaccept"


def _in_variable(env: Mapping[str, str]) -> object:
    with suppress(ValueError, RecursionError):
        if fits(settings := jsonc.load(env.get(_VARIABLE, "")), _SHAPE):
            return settings
    raise Damaged(_VARIABLE)
