"""Prompting an idle Claude Code session through the socket on which it takes messages."""

import json
import os
import socket
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import partial
from itertools import pairwise

from watchd.providers import processes
from watchd.providers.base import Unwakeable, Waker
from watchd.providers.claude.registry import Entry
from watchd.providers.decoding import dig
from watchd.tail.records import embedded_json

_PATIENCE_SECONDS = 5.0
_MANAGED_SETTINGS = (
    "/etc/claude-code/managed-settings.json",
    "/Library/Application Support/ClaudeCode/managed-settings.json",
)
_IN_THE_FOREGROUND = "call wait_for_session with the cursor, or run `ccwatch wait CURSOR`"


def waker_of_subagent() -> Waker:
    raise Unwakeable("a subagent ends with its turn", _IN_THE_FOREGROUND)


def waker_of(holder: Entry, root: str, env: Mapping[str, str], instead: str) -> Waker:
    arguments = processes.command_line(holder.pid)
    if {"-p", "--print"} & {*arguments} and "stream-json" not in _values(
        arguments, "--input-format"
    ):
        raise Unwakeable("`claude -p` ends with its turn", _IN_THE_FOREGROUND)
    if not isinstance(path := holder.messaging_socket_path, str):
        raise Unwakeable("this Claude Code takes no messages (2.1.224 and later do)", instead)
    for source, settings in _settings(holder, root, arguments):
        if (policy := dig(settings, "crossSessionInbound")) in ("refuse", "hold"):
            raise Unwakeable(f'{source} sets crossSessionInbound to "{policy}"', instead)
    # The token shows that the message is the session's own. It is void for a later process.
    own = env.get("CLAUDE_CODE_MESSAGING_SOCKET") == path
    return partial(_post, path, env.get("CLAUDE_CODE_MESSAGING_TOKEN") if own else None, instead)


def _post(path: str, token: str | None, instead: str, text: str) -> None:
    lines: list[object] = [{"type": "auth", "token": token}] if token else []
    lines.append({"type": "user", "message": {"role": "user", "content": text}})
    try:
        with socket.socket(socket.AF_UNIX) as inbox:
            inbox.settimeout(_PATIENCE_SECONDS)
            inbox.connect(path)
            inbox.sendall("".join(f"{json.dumps(line)}\n" for line in lines).encode())
    except OSError as error:
        reason = f"its inbox cannot be reached ({error.strerror or error})"
        raise Unwakeable(reason, instead) from error


def _settings(holder: Entry, root: str, arguments: list[str]) -> Iterator[tuple[str, object]]:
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
