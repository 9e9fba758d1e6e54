"""The fields of a request class, which is written as a dataclass is.

Importing ``dataclasses`` brings ``inspect``, and would take a sixth of a short command's time. So
the fields are collected here, and a real dataclass is made of them only for whoever asks:
``dataclasses.replace``, msgspec, ``help`` or an error message.
"""

from collections.abc import Callable
from functools import cache
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, TypeVar, cast, get_origin

T = TypeVar("T")

__all__ = ["KW_ONLY", "Declared", "collect_fields", "field"]

if TYPE_CHECKING:
    from dataclasses import KW_ONLY
else:
    #: The fields after `_: KW_ONLY` are given only by name.
    KW_ONLY = object()

_REQUIRED = object()


class Field(NamedTuple):
    """How one field of a class gets its value."""

    type: object = None
    default: object = _REQUIRED
    default_factory: Callable[[], object] | None = None
    kw_only: bool = False


def field(*, default_factory: Callable[[], T]) -> T:
    """For a default that is made anew each time."""
    return cast(T, Field(default_factory=default_factory))


def collect_fields(kind: type["Declared"], *, kw_only: bool) -> dict[str, Field]:
    """Those of its bases, and then its own."""
    fields: dict[str, Field] = {}
    for base in reversed(kind.__mro__[1:]):
        fields |= vars(base).get("declared", {})
    for name, hint in kind.__annotations__.items():
        if hint is KW_ONLY:
            kw_only = True
        elif cast(object, get_origin(hint)) is not ClassVar:
            given = getattr(kind, name, _REQUIRED)
            own = given if isinstance(given, Field) else Field(default=given)
            fields[name] = own._replace(type=hint, kw_only=kw_only)
            if own.default_factory:  # msgspec calls it only if the class has no such attribute.
                delattr(kind, name)
    return fields


@cache
def _dataclass_like(kind: Any) -> Any:
    import dataclasses

    def standard(own: Field) -> Any:
        if own.default_factory:
            return dataclasses.field(default_factory=own.default_factory, kw_only=own.kw_only)
        default = dataclasses.MISSING if own.default is _REQUIRED else own.default
        return dataclasses.field(default=default, kw_only=own.kw_only)

    fields = [(name, own.type, standard(own)) for name, own in kind.declared.items()]
    return dataclasses.make_dataclass(kind.__name__, fields, eq=False, repr=False)


class _DataclassFields:
    def __get__(self, _: object, kind: type) -> Any:
        return _dataclass_like(kind).__dataclass_fields__


class _Signature:
    def __get__(self, _: object, kind: type) -> Any:
        from inspect import signature

        return signature(_dataclass_like(kind))


class Declared:
    """A frozen value that passes for a dataclass."""

    declared: ClassVar[dict[str, Field]] = {}
    __dataclass_fields__: ClassVar[Any] = _DataclassFields()
    __signature__ = _Signature()

    def __init__(self, *values: object, **named: object) -> None:
        positional = [name for name, own in self.declared.items() if not own.kw_only]
        given = dict(zip(positional, values, strict=False)) | named
        state = vars(self)
        for name, own in self.declared.items():
            if name in given:
                state[name] = given[name]
            elif own.default_factory:
                state[name] = own.default_factory()
            elif own.default is not _REQUIRED:
                state[name] = own.default
        is_all_taken = len(given.keys() & state.keys()) == len(values) + len(named)
        if not is_all_taken or len(state) < len(self.declared):
            kind: type = type(self)
            _dataclass_like(kind)(*values, **named)  # It raises the usual TypeError.

    def __setattr__(self, name: str, value: object) -> None:
        from dataclasses import FrozenInstanceError

        raise FrozenInstanceError(f"cannot assign to field {name!r}")
