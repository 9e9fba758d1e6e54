"""Asking the provider's databases. One that cannot be read gives no answer; its reader says why."""

import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import TypeVar

from watchd.providers.base import Provider
from watchd.providers.kit.readers import foreign_db
from watchd.providers.opencode.tables import SessionRow, Tables

T = TypeVar("T")


def database_of(provider: Provider, session_id: str) -> str | None:
    if session_id not in provider.files:
        provider.refresh(time.monotonic(), session_id)
    return next(iter(provider.files.get(session_id, ())), None)


def ask_about(provider: Provider, session_id: str, ask: Callable[[Tables, str], T]) -> T | None:
    with suppress(OSError):
        if path := database_of(provider, session_id):
            return foreign_db.read(path, lambda db: ask(Tables(db), session_id))
    return None


def head_of(provider: Provider, session_id: str) -> SessionRow | None:
    return ask_about(provider, session_id, Tables.head)


def ask_each(provider: Provider, ask: Callable[[Tables], list[T]], as_of: float) -> Iterator[T]:
    provider.refresh(as_of)
    for path in provider.indexing.database_files:
        with suppress(OSError):
            if not path.endswith("-wal"):
                yield from foreign_db.read(path, lambda db: ask(Tables(db)))
