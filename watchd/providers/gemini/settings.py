"""Reading Gemini's ``settings.json``."""

import os

from watchd.agents import GEMINI_SANDBOX_ROOT
from watchd.providers.kit.decoding import dig
from watchd.providers.kit.json_fields import object_at
from watchd.providers.kit.shapes import Damaged, checked_file, parse_commented_json
from watchd.util.wire import Json


def folder_of(root: str) -> str:
    """Where the user's settings lie, for a root that holds sessions."""
    home = root.removesuffix(f"/{GEMINI_SANDBOX_ROOT}")
    return root if home == root else os.path.join(home, ".gemini")


def read(folder: str) -> Json:
    """Empty if they cannot be read."""
    path = os.path.join(folder, "settings.json")
    try:
        return object_at(checked_file(path, dict, parse_commented_json))
    except Damaged:
        return {}


def runs_hook(settings: Json, command: str) -> bool:
    is_on = dig(settings, "hooksConfig", "enabled") is not False
    return is_on and command in str(dig(settings, "hooks", "SessionStart"))
