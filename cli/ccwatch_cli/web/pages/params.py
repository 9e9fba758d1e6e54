"""Reading the parameters of a page's address."""

from collections.abc import Collection
from typing import TypeVar

from starlette.requests import Request

from watchd.errors import InvalidArgument, quoted

Choice = TypeVar("Choice", bound=str)

_MAX_DIGITS = 9


def text(request: Request, name: str) -> str | None:
    """An empty value counts as absent, because a form sends its empty fields too."""
    return request.query_params.get(name, "").strip() or None


def number(request: Request, name: str) -> int | None:
    return None if (given := text(request, name)) is None else whole_number(given, name)


def whole_number(given: str, name: str) -> int:
    if not (given.isdecimal() and len(given) <= _MAX_DIGITS):
        raise InvalidArgument(f"`{name}` is {quoted(given)}. Give a whole number.")
    return int(given)


def one_of(request: Request, name: str, choices: Collection[Choice]) -> Choice:
    """The first is the default."""
    given = text(request, name)
    for choice in choices:
        if given in (None, choice):
            return choice
    named = ", ".join(filter(None, choices))
    raise InvalidArgument(f"`{name}` is {quoted(given)}. Use one of: {named}.")
