"""Keeping a fault in one agent's provider from stopping what is asked of all."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

from watchd.errors import WatchError
from watchd.providers.base import Provider
from watchd.util.log import log


class ProviderErrors:
    """The faults that one request has met. Whoever answers it must pass them on."""

    def __init__(self) -> None:
        self.messages: dict[Provider, str] = {}

    @contextmanager
    def of(self, provider: Provider) -> Iterator[None]:
        try:
            yield
        except WatchError:
            raise
        except Exception as error:
            self.note(provider, error)

    def note(self, provider: Provider, error: Exception) -> None:
        if os.environ.get("CCWATCH_DEBUG"):
            raise error
        if provider not in self.messages:
            log.error("The provider %s failed", provider.name, exc_info=error)
        self.messages[provider] = (
            f"Reading {provider.title}'s sessions failed with {type(error).__name__}, so some "
            "may be left out. CCWATCH_DEBUG=1 shows where."
        )
