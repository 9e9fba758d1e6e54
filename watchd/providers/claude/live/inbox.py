"""Whether a Claude Code process can be woken through its inbox socket, and by which way."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from itertools import pairwise

from watchd.errors import is_shortage
from watchd.providers.claude.live import posting
from watchd.providers.claude.live.presence import is_one_shot
from watchd.providers.claude.live.registry import RegistryEntry
from watchd.providers.delivery import IN_THE_FOREGROUND, Asker, Closed, Unwakeable, Waker
from watchd.providers.kit.decoding import dig
from watchd.providers.wake_prompt import WakePrompt
from watchd.system import processes
from watchd.tail.records import embedded_json

_SERVER_START_SECONDS = 60.0
_MANAGED_SETTINGS = (
    "/etc/claude-code/managed-settings.json",
    "/Library/Application Support/ClaudeCode/managed-settings.json",
)
_BYPASS = "bypassPermissions"
_MODE = re.compile(rb'"permissionMode": ?"(\w+)"')
_NO_CHILD = (
    "it bypasses permissions, so it takes a wake only from ccwatch's MCP server, which it is not "
    "running (`ccwatch install` adds it)"
)


def waker_of(holder: RegistryEntry, root: str, asker: Asker, tail: bytes, instead: str) -> Waker:
    """``tail`` is the end of the session's transcript."""
    if is_one_shot(holder.pid):
        raise Closed("`claude -p` ends with its turn", IN_THE_FOREGROUND)
    if not isinstance(inbox := holder.messaging_socket_path, str):
        raise Unwakeable("this Claude Code takes no messages (2.1.224 and later do)", instead)
    arguments = processes.command_line(holder.pid)
    sources = list(_settings(holder, root, arguments))
    policies = [(source, dig(settings, "crossSessionInbound")) for source, settings in sources]
    for source, policy in policies:
        if policy in ("refuse", "hold"):
            raise Unwakeable(f'{source} sets crossSessionInbound to "{policy}"', instead)
    needs_child = all(policy != "accept" for _, policy in policies) and _may_bypass(
        arguments, [settings for _, settings in sources], tail
    )
    if needs_child and not posting.has_child(asker.home, inbox):
        raise Unwakeable(_NO_CHILD, instead, patience=_SERVER_START_SECONDS)
    return partial(_post, inbox, holder.session_id, asker, instead)


def _post(inbox: str, session_id: str, asker: Asker, instead: str, prompt: WakePrompt) -> None:
    # The token shows that the message is the session's own. It is void for a later process.
    is_own = asker.env.get(posting.INBOX_VARIABLE) == inbox
    token = asker.env.get(posting.TOKEN_VARIABLE) if is_own else None
    try:
        if not posting.post_through_child(asker.home, inbox, session_id, prompt):
            posting.post(inbox, token, session_id, prompt)
    except OSError as error:
        if is_shortage(error):
            raise
        reason = f"its inbox cannot be reached ({error.strerror or error})"
        raise Unwakeable(reason, instead) from error


def _may_bypass(arguments: list[str], settings: list[object], tail: bytes) -> bool:
    """A resumed process may have another mode than its transcript shows, so either counts."""
    given = _values(arguments, "--permission-mode")
    modes = given or [dig(each, "permissions", "defaultMode") for each in settings]
    modes += [mode.decode() for mode in _MODE.findall(tail)[-1:]]
    return _BYPASS in modes or "--dangerously-skip-permissions" in arguments


def _settings(
    holder: RegistryEntry, root: str, arguments: list[str]
) -> Iterator[tuple[str, object]]:
    project = str(holder.cwd)
    paths = [os.path.join(root, "settings.json"), *_MANAGED_SETTINGS]
    paths += (f"{project}/.claude/{name}" for name in ("settings.json", "settings.local.json"))
    for given in _values(arguments, "--settings"):
        yield "--settings", embedded_json(given)
        paths.append(os.path.join(project, given))
    for path in paths:
        with suppress(OSError, ValueError), open(path, encoding="utf-8-sig") as file:
            yield path, embedded_json(file.read())


def _values(arguments: list[str], option: str) -> list[str]:
    joined = [each.partition("=")[2] for each in arguments if each.startswith(f"{option}=")]
    return joined + [value for name, value in pairwise(arguments) if name == option]
