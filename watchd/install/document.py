"""A settings file as values. Every edit is read back, so none can change another setting."""

from collections.abc import Sequence
from functools import reduce
from operator import getitem
from pathlib import Path
from typing import Any

from msgspec import UNSET

from watchd.errors import InvalidArgument
from watchd.install import toml
from watchd.install.clients.base import ListItem, Setting
from watchd.install.files import FileDraft, Route
from watchd.install.receipts import Splice
from watchd.util import jsonc
from watchd.util.text import parse_toml


class SettingsDocument(FileDraft):
    """A JSON or TOML file whose values can be changed without touching its other text."""

    def __init__(self, path: Path, *, trailing_commas: bool = False, blank: bool = False) -> None:
        super().__init__(path, blank=blank)
        self._is_toml = path.suffix == ".toml"
        self._syntax = toml if self._is_toml else jsonc
        self._trailing_commas = trailing_commas
        #: One for each edit so far.
        self.splices: list[Splice] = []
        try:
            self._data = self._load(self.text)
        except (ValueError, RecursionError) as error:
            raise InvalidArgument(
                f"{path} is not valid {'TOML' if self._is_toml else 'JSON'}: {error}. "
                "It was left alone. Correct that line, and try again."
            ) from None

    @property
    def is_blank(self) -> bool:
        return "".join(self.text.split()) in ("", "{}")

    def get(self, keys: Sequence[str], kind: type = object) -> Any:
        """UNSET if it is not there."""
        value = self._data
        for depth, key in enumerate(keys):
            self._expect(dict, value, keys[:depth])
            if (value := value.get(key, UNSET)) is UNSET:
                return UNSET
        self._expect(kind, value, keys)
        return value

    def holds(self, setting: Setting) -> bool:
        if isinstance(setting, ListItem):
            return setting.value in (self.get(setting.keys, list) or ())
        value = self.get(setting.keys)
        return bool(value == setting.value or (setting.suffices and setting.suffices(value)))

    def put(self, route: Route, value: Any) -> None:
        container, key = self._container_of(route), route[-1]
        if isinstance(key, int):
            container.append(value)
        else:
            container[key] = value
        self._accept(self._syntax.put(self.text, route, value), route)

    def delete(self, route: Route) -> None:
        del self._container_of(route)[route[-1]]
        self._accept(self._syntax.delete(self.text, route), route)

    def _container_of(self, route: Route) -> Any:
        return reduce(getitem, route[:-1], self._data)

    def _load(self, text: str) -> Any:
        if self._is_toml:
            return parse_toml(text)
        return jsonc.load(text, trailing_commas=self._trailing_commas)

    def _accept(self, text: str, route: Route) -> None:
        try:
            data = self._load(text)
        except ValueError:
            data = None
        if data is None or not _agree(data, self._data):
            raise InvalidArgument(
                f"{self.path} is laid out so that {dotted(route)} cannot be changed safely, and "
                "was left alone. Make the change yourself."
            )
        self.splices.append(Splice.between(self.text, text))
        self.text, self._data, self.exists = text, data, True

    def _expect(self, kind: type, value: object, keys: Sequence[str]) -> None:
        if not isinstance(value, kind):
            noun = "a list" if kind is list else "a table" if self._is_toml else "an object"
            raise InvalidArgument(
                f"In {self.path}, {dotted(keys) or 'the whole'} is not {noun}. "
                "The file was left alone. Correct that, and try again."
            )


def dotted(route: Route) -> str:
    return ".".join(key for key in route if isinstance(key, str))


def _agree(one: object, other: object) -> bool:
    """TOML has no trace of a table that only its sections implied, so empty counts as absent."""
    if isinstance(one, dict) and isinstance(other, dict):
        return one == other or all(_agree(one.get(k, {}), other.get(k, {})) for k in one | other)
    return one == other or repr(one) == repr(other)  # As nan does not equal itself.
