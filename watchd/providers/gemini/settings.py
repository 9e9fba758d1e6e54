"""Reading Gemini's ``settings.json``."""

import os

from watchd.agents import GEMINI_SANDBOX_ROOT
from watchd.providers.kit.decoding import dig
from watchd.providers.kit.file_provider import commented_json_in
from watchd.providers.kit.json_fields import object_at
from watchd.util.wire import Json


def folder_of(root: str) -> str:
    """Where the user's settings lie, for a root that holds sessions."""
    home = root.removesuffix(f"/{GEMINI_SANDBOX_ROOT}")
    return root if home == root else os.path.join(home, ".gemini")


def read(folder: str) -> Json:
    """Empty if they cannot be read."""
    return object_at(commented_json_in(os.path.join(folder, "settings.json")))


def runs_hook(settings: Json, command: str) -> bool:
    is_on = dig(settings, "hooksConfig", "enabled") is not False
    return is_on and command in str(dig(settings, "hooks", "SessionStart"))
