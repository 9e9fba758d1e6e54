"""The notes that ccwatch's ``PermissionRequest`` hook leaves, and whether Codex runs that hook."""

import json
import os
import re
import time
import tomllib
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from watchd.providers.kit.decoding import dig, text_of
from watchd.settings.approvals import APPROVAL_HOOK
from watchd.settings.paths import Home
from watchd.util.digest import digest
from watchd.util.stat_key import stat_key

_KEPT_SECONDS = 7 * 24 * 3600.0
_TURN_ID = re.compile(r"[\w-]{1,64}", re.ASCII)
_TRUST_KEY = re.compile(r"(.+):permission_request:([0-9]{1,9}):[0-9]+")


class HookNote(NamedTuple):
    """One request for approval, as the hook has noted it."""

    at: float
    tool: str
    #: Only a digest is kept, since a command may hold a secret.
    command_digest: str


def digest_of(command: str) -> str:
    return digest(command.encode(errors="replace")).hex()


def notes_path(turn_id: object) -> Path | None:
    """By turn, since a subagent's hook is given its parent's session id."""
    is_id = isinstance(turn_id, str) and _TURN_ID.fullmatch(turn_id)
    return Home.locate().approvals / str(turn_id) if is_id else None


def record(event: Mapping[str, Any]) -> None:
    """``event`` is what Codex gives the hook."""
    if (path := notes_path(event["turn_id"])) is None:
        return
    Home.locate().create()
    path.parent.mkdir(mode=0o700, exist_ok=True)
    command = text_of(dig(event, "tool_input", "command"))
    request = HookNote(time.time(), str(event["tool_name"]), digest_of(command))
    with path.open("a", encoding="utf-8") as notes:
        notes.write(json.dumps(request) + "\n")
    for old in path.parent.iterdir():
        with suppress(OSError):
            if old.stat().st_mtime < request.at - _KEPT_SECONDS:
                old.unlink()


def requests_in(path: Path) -> list[HookNote]:
    requests = []
    with suppress(OSError):
        for line in path.read_bytes().splitlines():
            with suppress(ValueError, TypeError, OverflowError, RecursionError):
                at, tool, command = json.loads(line)
                requests.append(HookNote(float(at), str(tool), str(command)))
    return requests


def is_in_force(root: str, directory: str | None, loaded_at: float) -> bool:
    """Whether the user has trusted the hook, and it was there when the thread was loaded."""
    settings = settings_in(root)
    states = dig(settings, "hooks", "state")
    if not isinstance(states, dict) or dig(settings, "features", "hooks") is False:
        return False
    for key, state in states.items():
        named = _TRUST_KEY.fullmatch(key)
        if named and dig(state, "trusted_hash") and dig(state, "enabled") is not False:
            with suppress(OSError, ValueError, LookupError, TypeError, RecursionError):
                file = Path(named[1])
                in_project = directory and Path(directory).is_relative_to(file.parent.parent)
                applies = file.parent.samefile(root) or in_project
                group = json.loads(file.read_bytes())["hooks"]["PermissionRequest"][int(named[2])]
                if applies and APPROVAL_HOOK in str(group) and file.stat().st_mtime < loaded_at:
                    return True
    return False


def trust_keys_in(file: Path, content: object) -> Iterator[str]:
    """For each hook in the file, the key under which the user's trust in it is kept."""
    events = dig(content, "hooks")
    for event, groups in events.items() if isinstance(events, dict) else ():
        name = re.sub("(?<=.)(?=[A-Z])", "_", event).lower()
        for group, each in enumerate(groups if isinstance(groups, list) else ()):
            hooks = dig(each, "hooks")
            count = len(hooks) if isinstance(hooks, list) else 0
            yield from (f"{file}:{name}:{group}:{hook}" for hook in range(count))


def settings_in(folder: str) -> Mapping[str, Any]:
    """Its ``config.toml``; empty if that cannot be read."""
    path = os.path.join(folder, "config.toml")
    with suppress(OSError, ValueError, RecursionError):
        return _parse_settings(path, stat_key(os.stat(path)))
    return {}


@lru_cache(maxsize=32)
def _parse_settings(path: str, _version: object) -> Mapping[str, Any]:
    return tomllib.loads(Path(path).read_text(encoding="utf-8-sig"))
