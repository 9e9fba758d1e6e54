"""What config.toml says. Standard library only."""

import os
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from watchd.agents import AGENTS
from watchd.errors import InvalidArgument, Unavailable, quoted
from watchd.settings.custom_agents import CustomAgent, parse_custom_agents
from watchd.settings.paths import Home
from watchd.util.durations import parse_duration
from watchd.util.stat_key import key_at
from watchd.util.text import decode_utf8, normalize_newlines, parse_toml
from watchd.util.wire import Json

_TEXT_CHARACTERS = 2000


def _parse_seconds(value: object, name: str) -> float:
    return parse_duration(str(value), name)


def _parse_bool(value: object, name: str) -> bool:
    if not isinstance(value, bool):
        raise InvalidArgument(f"{name} is {quoted(value)}. Write true or false, without quotes.")
    return value


def _parse_text(value: object, name: str) -> str:
    if not isinstance(value, str) or "\0" in value or len(value) > _TEXT_CHARACTERS:
        raise InvalidArgument(
            f"{name} is {quoted(value)}. Write up to {_TEXT_CHARACTERS:,} characters, in quotes."
        )
    return value


def _parse_flags(value: object, name: str) -> tuple[tuple[str, tuple[str, ...]], ...]:
    if not isinstance(value, dict) or not all(
        agent in AGENTS and isinstance(flags, list) for agent, flags in value.items()
    ):
        raise InvalidArgument(
            f"{name} is {quoted(value)}. Under [resume.flags], write lines such as "
            f'{next(iter(AGENTS))} = ["--model", "NAME"], for any of: {", ".join(AGENTS)}.'
        )
    return tuple(
        (agent, tuple(_parse_text(x, name) for x in flags)) for agent, flags in value.items()
    )


def _parse_theme(value: object, name: str) -> str:
    if value not in ("auto", "dark", "light"):
        raise InvalidArgument(f'{name} is {quoted(value)}. Write "auto", "dark" or "light".')
    return str(value)


def _parse_accept(value: object, name: str) -> str:
    if value not in ("peers", "always", "never"):
        raise InvalidArgument(f'{name} is {quoted(value)}. Write "peers", "always" or "never".')
    return str(value)


def _parse_template(value: object, name: str) -> str:
    import shlex

    with suppress(ValueError):
        if "{command}" in "".join(shlex.split(text := _parse_text(value, name))):
            return text
    raise InvalidArgument(
        f"{name} is {quoted(value)}. Write a command that has {{command}} in it and closes its "
        'quotes, such as "wezterm cli spawn --cwd {cwd} -- {command}".'
    )


_KEYS: dict[str, dict[str, Callable[[object, str], Any]]] = {
    "daemon": {"idle_exit": _parse_seconds},
    "messages": {"accept": _parse_accept},
    "bookmarks": {"summary_model": _parse_text},
    "resume": {"prompt": _parse_text, "flags": _parse_flags},
    "tui": {"theme": _parse_theme, "new_tab": _parse_template},
    "index": {
        "background": _parse_bool,
        "mask_secrets": _parse_bool,
        "embedding_model": _parse_text,
        "embedding_idle": _parse_seconds,
    },
}


class Settings(NamedTuple):
    """The values of config.toml. `make docs` puts each field's comment in the manual."""

    #: How long the daemon stays with no client and no wake: seconds, or a time such as `"30m"`.
    idle_exit: float = 30 * 60.0
    #: Whose messages a session [takes](consent.md): `"peers"`, `"always"` or `"never"`.
    accept: str = "peers"
    #: Whether the daemon indexes by itself, or only when a command or a tool asks.
    background: bool = True
    #: Whether results hide secrets.
    mask_secrets: bool = True
    #: The model for search by meaning.
    embedding_model: str = "Xenova/all-MiniLM-L6-v2"
    #: How long that model stays in memory with nothing to do: seconds, or a time such as `"2m"`.
    embedding_idle: float = 2 * 60.0
    #: The Claude model that `bookmark save --regenerate` asks.
    summary_model: str = "claude-haiku-5-5"
    #: A prompt to send on every resume.
    prompt: str = ""
    #: A table of further arguments for each agent, such as `codex = ["--search"]`.
    flags: tuple[tuple[str, tuple[str, ...]], ...] = ()
    #: `"auto"`, `"dark"` or `"light"`.
    theme: str = "auto"
    #: The command that opens a tab, also for `run`, with `{command}` and perhaps `{cwd}` in it.
    new_tab: str = ""
    #: Whether `ccwatch sync` runs `amp` to fetch its threads.
    amp_enabled: bool = False
    agents: tuple[tuple[str, CustomAgent], ...] = ()

    @classmethod
    def load(cls, home: Home) -> "Settings":
        """Every request asks, so the file is parsed only when it has changed."""
        key = key_at(home.config)
        return _parse(home.config, key) if key or os.path.lexists(home.config) else cls()


@lru_cache(maxsize=4)
def _parse(path: Path, _version: object) -> Settings:
    document = _read_toml(path)
    agents = parse_custom_agents(document.pop("agents", {}), path)
    amp_enabled = _parse_bool(document.pop("amp_enabled", False), f"amp_enabled in {path}")
    _check_keys(document, path)
    values = {
        key: _KEYS[name][key](value, f"{name}.{key} in {path}")
        for name, table in document.items()
        for key, value in table.items()
    }
    return Settings(**values, amp_enabled=amp_enabled, agents=agents)


def _read_toml(path: Path) -> Json:
    try:
        text = normalize_newlines(decode_utf8(path.read_bytes()))
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except ValueError as error:
        raise InvalidArgument(f"{path} {error}. Save it as UTF-8.") from None
    except OSError as error:
        raise Unavailable(f"Cannot read {path}: {error.strerror}. Check its permissions.") from None
    try:
        return parse_toml(text)
    except ValueError as error:
        raise InvalidArgument(f"{path} is not valid TOML: {error}. Correct that line.") from None


def _check_keys(document: Json, path: Path) -> None:
    """A misspelt setting would otherwise do nothing, and say nothing."""
    for name, table in document.items():
        if name not in _KEYS or not isinstance(table, dict):
            known = "; ".join(f"{', '.join(keys)} under [{each}]" for each, keys in _KEYS.items())
            raise InvalidArgument(
                f"{path} has no place for {quoted(name)}. "
                f"Write only amp_enabled, at the top; {known}; and [agents.NAME]."
            )
        if unknown := [key for key in table if key not in _KEYS[name]]:
            hint = " amp_enabled goes above the first [table]." if "amp_enabled" in unknown else ""
            raise InvalidArgument(
                f"{path} has the unknown key {quoted(unknown[0])} in [{name}]. "
                f"Use one of: {', '.join(_KEYS[name])}.{hint}"
            )
